#pragma once

// What a GPU's API has to provide. Lowering, source generation and host logic are shared.
//
// Every failure is an `Error`. A driver, its modules and its routines may be used from many threads
// at once; a queue and its recordings are used by one thread at a time, though not always the same.

#include <unistd.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "devices/gpu/library.h"

namespace pippin::gpu {

enum class Dialect : uint8_t { cuda, opencl };

/// Some kernels, as text that includes no headers. In CUDA's dialect they are `extern "C"`. Build
/// it without fast maths and without contraction: an FMA is written out where it is wanted.
struct Source {
  std::string name;  ///< Fit for a file name.
  std::string text;
};

struct Description {
  std::string name;     ///< As the user selects it, such as "cuda:0" or "opencl:1".
  std::string product;  ///< The maker's name for the hardware.
  /// All but the source that decides what `build` returns: architecture, versions and options.
  std::string compiler;
  Dialect dialect = Dialect::opencl;
  int64_t memory_bytes = 0;
  int64_t largest_allocation = 0;
  bool is_cpu = false;  ///< The "GPU" is the host's own cores.
  bool has_f64 = true;
  /// Whether f16 and bf16 tensors pay, as they do with tensor cores.
  bool prefers_narrow = false;
  /// Whether the API keeps its own builds on disk, so that Pippin's cache would add nothing.
  bool caches_builds = false;
  /// Whether `Driver::plan` ever accepts a matmul or a conv.
  bool has_libraries = true;
  /// Whether kernels may use the prelude's `multiply_f16`, and what goes with it.
  bool has_warp_products = false;
  /// The one that found it. Finding it starts the API, which then doesn't work in a fork.
  pid_t process = getpid();
};

/// Device memory, freed with its last owner. `get()` is the API's handle: a `cl_mem`, or the
/// address itself for CUDA. It starts on a multiple of 128 bytes.
using Allocation = std::shared_ptr<void>;

struct Pointer {
  void* base = nullptr;  ///< An allocation's handle.
  int64_t offset = 0;    ///< In bytes.
};

/// A loaded binary.
class Module {
 public:
  virtual ~Module() = default;
  /// The API's handle on a kernel, which lives as long as the module.
  virtual void* kernel(const std::string& name) const = 0;
};

/// A kernel's last parameter is a struct of 64-bit words, passed by value. In CUDA's dialect it is
/// the only one, and addresses are among the words. In OpenCL's, `buffers` come before it. Shared
/// memory is static.
struct Launch {
  void* kernel;
  int64_t groups;  ///< From 1 to 2³¹ - 1, along one axis.
  int threads;     ///< In each group, along one axis. At most 256.
  std::array<void*, 2> buffers;
  std::span<const int64_t> words;  ///< At most `kMaxWords`. Read before `launch` returns.
};

/// OpenCL promises only 1,024 bytes of parameters.
inline constexpr size_t kMaxWords = 120;

/// Work that a queue can repeat with less overhead than it took to issue.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Adds the work to the queue that recorded it.
  virtual void replay() = 0;
};

/// Does its work in order, and need not start before `finish`.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Host memory is any memory. It stays valid, and a source unchanged, until `finish`.
  virtual void upload(const void* from, Pointer to, int64_t bytes) = 0;
  virtual void download(Pointer from, void* to, int64_t bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  /// Waits for all that was issued. Even if it throws, no host memory is touched afterwards.
  virtual void finish() = 0;

  /// Captures, without running them, the launches and routines that `issue` adds to this queue.
  /// They have all run at least once before. Null if the API can't, and then nothing was issued.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& /*issue*/) {
    return nullptr;
  }
};

inline constexpr int64_t kScratchAlignment = 256;

/// A library's plan for one problem.
class Routine {
 public:
  virtual ~Routine() = default;
  /// Names the problem and the library's version, if it is worth timing the ways to solve it.
  /// Empty if this routine is always used.
  virtual std::string contest() const { return {}; }
  virtual bool may_lose_to_generated() const { return false; }
  /// What the library recommends after this one, for the same problem. Null if nothing.
  virtual std::unique_ptr<const Routine> runner_up() const { return nullptr; }
  virtual int64_t scratch_bytes() const = 0;
  /// `tensors` are in the order that the problem states. `scratch` is aligned as above.
  virtual void run(Queue& queue, std::span<const Pointer> tensors, Pointer scratch) const = 0;
};

/// Whatever a driver makes is destroyed before the driver, and never in the child of a fork.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Whether this process is a fork of the one that made the driver.
  bool is_inherited() const { return getpid() != process_; }

  virtual const Description& description() const = 0;
  /// `bytes` is positive.
  virtual Allocation allocate(int64_t bytes) const = 0;
  /// Returns a binary, or throws with the compiler's log.
  virtual std::string build(const Source& source) const = 0;
  virtual std::unique_ptr<const Module> load(const std::string& binary) const = 0;
  virtual std::unique_ptr<Queue> make_queue() const = 0;

  /// The first element of a caller's tensor that is not in the host's memory, if it is in this
  /// device's. Only for CUDA's dialect, whose kernels take any address.
  virtual std::optional<Pointer> locate(const TensorView& /*view*/) const { return std::nullopt; }

  /// Asked at bind. A library declines with null, and a generated kernel then does the work.
  virtual std::unique_ptr<const Routine> plan(const MatMulProblem&) const { return nullptr; }
  virtual std::unique_ptr<const Routine> plan(const ConvProblem&) const { return nullptr; }
  virtual std::unique_ptr<const Routine> plan(const AttentionProblem&) const { return nullptr; }

 private:
  pid_t process_ = getpid();
};

}  // namespace pippin::gpu
