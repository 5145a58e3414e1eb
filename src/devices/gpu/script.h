#pragma once

// A graph bound for a GPU: its commands, in terms of the binder's buffers.

#include <functional>
#include <memory>
#include <vector>

#include "devices/gpu/unit.h"
#include "runtime/binder.h"

namespace pippin::gpu {

/// A kernel's arguments. An address gets its value when the script runs.
struct Words {
  Words& operator<<(int64_t value);
  Words& operator<<(const Extents& list);
  Words& operator<<(Address address);
  Words& operator<<(const Words& more);

  std::vector<int64_t> values;
  std::vector<std::pair<size_t, Address>> addresses;
};

/// A launch or, if there is a routine, a call.
struct Command {
  Words words;  ///< For a call, only addresses: the tensors, and then the scratch memory.
  size_t kernel = 0;
  int64_t groups = 0;
  std::shared_ptr<const Routine> routine{};
  const Origins* origins = nullptr;
};

struct Script {
  /// Stands for the table where the number of a buffer would.
  static constexpr int kTable = -1;

  /// Two words of the table, which a kernel sets with `FAIL`: a flag, and the bad value.
  struct Status {
    size_t word;
    std::function<void(int64_t value)> raise;
    const Origins* origins;
  };

  std::vector<Command> commands;
  /// Uploaded before each run. It has the statuses, the values that the host works out, and the
  /// arguments of kernels that have too many to pass.
  Words table;
  std::vector<Status> statuses;
  std::vector<size_t> fresh_keys;  ///< Words of the table that are random in each run.
};

class ScriptWriter;

/// A kernel's work, which either a library's routine or a generated kernel can do.
struct Contest {
  std::shared_ptr<const Routine> routine;  ///< Null if the library has declined.
  /// Whether all calls have these sizes, which makes the routine's runners-up worth timing too.
  bool is_lasting;
  std::span<const Place> tensors;
  /// Writes the commands for some such tensors. With no routine, it launches the generated kernel.
  std::function<void(ScriptWriter&, std::span<const Place>, const std::shared_ptr<const Routine>&)>
      write;
};

/// Writes a script, as the kernels of a graph are bound.
class ScriptWriter {
 public:
  /// Makes the function with which a schedule's step runs a command, given its number.
  using Runner = std::function<std::function<void(const Frame&)>(size_t command)>;

  /// In `call`, the host's tensors are as they will lie on the device.
  ScriptWriter(const Driver& driver, const Dataflow& flow, const Call& call, Entry copier,
               Script& script, Runner runner);

  const Driver& driver;
  Binder binder;
  /// The routine that wins a contest, or null if the generated kernel does.
  std::function<std::shared_ptr<const Routine>(const Contest&)> referee;

  /// Starts the next kernel. Its steps get `name`.
  void begin(const Fusion& fusion, const KernelInfo& kernel);
  /// Both do nothing if there is no work.
  void launch_groups(Entry kernel, int64_t groups, Words words, int64_t flops = 0);
  void launch(Entry kernel, int64_t threads, Words words, int64_t flops = 0) {
    launch_groups(kernel, ceil_div(threads, kThreads), std::move(words), flops);
  }
  void call(std::shared_ptr<const Routine> routine, std::span<const Place> tensors, int64_t flops);
  /// Writes the way that wins.
  void settle(const Contest& contest);

  /// A status for a kernel to report in. `raise` throws the error.
  Address status(std::function<void(int64_t value)> raise);
  /// Binds a node that has no operands and is small, by working it out on the host.
  void evaluate_on_host(Value node);

  /// The largest power of two, up to 16, that divides the address of the first element.
  int64_t alignment(const Place& place) const;
  Operand operand(const Place& place) const {
    return {place.dtype, place.shape(), place.strides(), alignment(place)};
  }

 private:
  Step step_for(std::string_view name, Command command, int64_t flops);
  Command launch_of(Entry kernel, int64_t groups, Words words);
  Step copy_step(const Place& from, const Place& to);
  Place in_table(DType dtype, const Extents& shape);

  const Call& call_;
  Entry copier_;
  Script& script_;
  Runner runner_;
  const KernelInfo* kernel_ = nullptr;
};

/// Adds the kernel that copies between any two layouts.
Entry add_copier(Unit& unit);

}  // namespace pippin::gpu
