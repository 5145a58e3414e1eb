#include "devices/gpu/execution.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/memory.h"
#include "ops/random.h"
#include "runtime/probe_steps.h"

namespace pippin::gpu {
namespace {

/// A session's share of a device. All its schedules use the one arena, which grows to the largest.
struct Workspace {
  std::shared_ptr<Queue> queue;
  Allocation arena;
  int64_t arena_bytes = -1;
  int64_t generation = 0;  // How many arenas there have been.
};

/// How one of the caller's tensors gets to or from the device.
struct Port {
  int64_t offset = 0;  // Of its dense copy in the arena, if it is the host's.
  int64_t bytes = 0;   // To transfer.
  /// Where it is packed in the step's scratch memory, if it is strided.
  std::optional<int64_t> packed{};
};

/// A script, and what running it needs. It belongs to one schedule, and so to one session.
class Execution {
 public:
  explicit Execution(const Residents& residents)
      : residents_(residents), driver_(*residents.driver) {}

  Script script;

  /// Places the host's tensors and the table after the binder's values, and adds the transfers.
  void complete(Schedule& schedule, const Dataflow& flow, const Call& call,
                const std::shared_ptr<Execution>& self) {
    arena_bytes_ = std::exchange(schedule.arena_bytes, 0);
    const auto reserve = [](int64_t& total, int64_t bytes) {
      return std::exchange(total, checked_add(total, round_up(bytes, kCacheLine)));
    };
    const auto add_port = [&](const TensorView& view, bool is_needed, Step& step) {
      Port& port = ports_.emplace_back();
      if (view.memory != Memory::host || !is_needed) return;
      port.bytes = view.element_count() * size_of(view.dtype);
      port.offset = reserve(arena_bytes_, port.bytes);
      if (!view.is_dense()) port.packed = reserve(schedule.scratch_bytes, port.bytes);
      step.bytes += port.bytes;
    };
    Step first{"upload", [self](const Frame& frame) { self->begin(frame); }};
    Step last{"download", [self](const Frame& frame) { self->end(frame); }};
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      add_port(call.inputs[i], flow.last_reader[i] >= 0, first);
    }
    for (const TensorView& output : call.outputs) add_port(output, true, last);
    table_offset_ = reserve(arena_bytes_, table_bytes());
    if (!script.statuses.empty()) table_after_.resize(script.table.values.size());
    schedule.steps.insert(schedule.steps.begin(), std::move(first));
    schedule.steps.push_back(std::move(last));
  }

  /// A command's step has work of its own only if it is timed.
  ScriptWriter::Runner runner() {
    return [this](size_t command) {
      return [this, command](const Frame& frame) {
        if (frame.is_timed) and_wait([&] { issue(script.commands[command]); });
      };
    };
  }

  /// A copy of what a place holds by now, in a run that is timed.
  Tensor download(const Place& place) {
    const Range span = reach(place.shape(), place.strides());
    const int64_t width = size_of(place.dtype);
    const Tensor all(place.dtype, {span.size()});
    Pointer first = pointer_to(place);
    first.offset += span.begin * width;
    if (span.size() > 0) and_wait([&] { queue().download(first, all.data(), all.byte_count()); });
    return Tensor::copy_of(
        {all.data<std::byte>() - span.begin * width, place.dtype, place.shape(), place.strides()});
  }

  /// The seconds that a script without ports takes, on an arena of zeros. A quick one's commands
  /// are repeated, which hides the wait and gets even a single one recorded, as it will be in use.
  double rehearse(const Frame& frame) {
    using Clock = std::chrono::steady_clock;
    constexpr double kEnoughSeconds = 2e-3;
    constexpr double kMaxRepeats = 16;
    const auto best_of = [&](int runs) {
      double best = HUGE_VAL;
      for (int run = 0; run < runs; ++run) {
        const Clock::time_point start = Clock::now();
        begin(frame);
        end(frame);
        best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
      }
      return best;
    };
    find_workspace(frame);
    clear_arena();
    const double alone = best_of(3);
    const int repeats = static_cast<int>(std::min(kEnoughSeconds / alone, kMaxRepeats));
    if (repeats < 2) return alone;  // The wait is under 1% of it.
    const std::vector<Command> once = script.commands;
    for (int i = 1; i < repeats; ++i) std::ranges::copy(once, std::back_inserter(script.commands));
    forget_recording();
    return best_of(5) / repeats;
  }

 private:
  int64_t table_bytes() const { return std::ssize(script.table.values) * int64_t{sizeof(int64_t)}; }
  Pointer in_arena(int64_t offset) const { return {workspace_->arena.get(), offset}; }
  Queue& queue() const { return *workspace_->queue; }

  /// However `body` ends, the device is done with the host's memory before an error leaves.
  template <class Body>
  void or_wait(const Body& body) {
    try {
      body();
    } catch (...) {
      try {
        queue().finish();
      } catch (const Error&) {  // The first error is the cause.
      }
      throw;
    }
  }
  template <class Body>
  void and_wait(const Body& body) {
    or_wait(body);
    queue().finish();
  }

  void find_workspace(const Frame& frame) {
    std::shared_ptr<void>& slot = (*frame.workspaces)[&driver_];
    if (!slot) {
      slot = std::make_shared<Workspace>(tied_to<Queue>(residents_.driver, driver_.make_queue()));
    }
    workspace_ = static_cast<Workspace*>(slot.get());
    if (workspace_->arena_bytes >= arena_bytes_) return;
    workspace_->arena.reset();
    workspace_->arena_bytes = -1;
    workspace_->arena = allocate(residents_.driver, arena_bytes_);
    workspace_->arena_bytes = arena_bytes_;
    ++workspace_->generation;
  }

  void clear_arena() {
    const std::vector<std::byte> zeros(1 << 20);
    and_wait([&] {
      for (int64_t at = 0; at < arena_bytes_; at += std::ssize(zeros)) {
        queue().upload(zeros.data(), in_arena(at), std::min(std::ssize(zeros), arena_bytes_ - at));
      }
    });
  }

  /// Brings the words up to date with where the arena and the caller's tensors are now.
  void find_addresses(const Frame& frame) {
    // A new arena may have the old one's handle.
    bool has_moved = std::exchange(arena_seen_, workspace_->generation) != workspace_->generation;
    bases_.resize(ports_.size());
    for (size_t i = 0; i < ports_.size(); ++i) {
      const TensorView& view = view_of(frame, i);
      const auto pointer =
          view.memory == Memory::host ? in_arena(ports_[i].offset) : driver_.locate(view);
      if (!pointer) {
        arena_seen_ = 0;
        fail("a tensor is in the memory of another GPU than {}", driver_.description().name);
      }
      has_moved |= pointer->base != bases_[i].base || pointer->offset != bases_[i].offset;
      bases_[i] = *pointer;
    }
    if (!has_moved) return;

    buffers_ = frame.buffers;
    forget_recording();
    resolve(script.table);
    for (Command& command : script.commands) resolve(command.words);
  }

  void forget_recording() {
    recording_.reset();
    runs_here_ = 0;
  }

  static const TensorView& view_of(const Frame& frame, size_t port) {
    const size_t inputs = frame.inputs.size();
    return port < inputs ? frame.inputs[port] : frame.outputs[port - inputs];
  }

  Pointer pointer_to(Address address) const {
    Pointer pointer;
    if (address.buffer == Script::kTable) {
      pointer = in_arena(table_offset_);
    } else if (const Buffer& buffer = buffers_[address.buffer];
               buffer.kind == Buffer::Kind::arena) {
      pointer = in_arena(buffer.index);
    } else if (buffer.kind == Buffer::Kind::constant) {
      pointer = {residents_.weights.get()};
    } else {
      pointer = bases_[address.buffer];
    }
    return {pointer.base, pointer.offset + address.bytes};
  }

  /// Each dialect's `AT` undoes this.
  void resolve(Words& words) const {
    const bool is_flat = driver_.description().dialect == Dialect::cuda;
    for (const auto& [word, address] : words.addresses) {
      const auto [base, offset] = pointer_to(address);
      words.values[word] = is_flat ? reinterpret_cast<intptr_t>(base) + offset
                                   : 2 * offset + (base == residents_.weights.get() ? 1 : 0);
    }
  }

  void issue(const Command& command) const {
    if (!command.routine) {
      return queue().launch({residents_.kernels[command.kernel],
                             command.groups,
                             kThreads,
                             {workspace_->arena.get(), residents_.weights.get()},
                             command.words.values});
    }
    constexpr size_t kMaxTensors = 5;
    std::array<Pointer, kMaxTensors + 1> pointers;
    size_t count = 0;
    for (const auto& [word, address] : command.words.addresses)
      pointers[count++] = pointer_to(address);
    Pointer& scratch = pointers[--count];
    scratch.offset +=
        -(reinterpret_cast<intptr_t>(scratch.base) + scratch.offset) & (kScratchAlignment - 1);
    command.routine->run(queue(), {pointers.data(), count}, scratch);
  }

  void issue_all() const {
    for (const Command& command : script.commands) {
      try {
        issue(command);
      } catch (const Error&) {
        within(command.origins ? describe(*command.origins) : "", [] { throw; });
      }
    }
  }

  /// A recording has the addresses in it, so it is made once they have come twice in a row.
  void issue_or_replay() {
    if (++runs_here_ == 2 && script.commands.size() > 1) {
      if (std::shared_ptr<Recording> recording = queue().record([&] { issue_all(); })) {
        recording_ = tied_to(residents_.driver, std::move(recording));
      }
    }
    recording_ ? recording_->replay() : issue_all();
  }

  static TensorView packed(const Frame& frame, const Port& port, const TensorView& view) {
    return port.packed ? TensorView(frame.scratch + *port.packed, view.dtype, view.shape) : view;
  }

  void begin(const Frame& frame) {
    check_process(driver_);
    find_workspace(frame);
    find_addresses(frame);
    std::vector<int64_t>& table = script.table.values;
    for (const size_t word : script.fresh_keys) {
      FreshKey().evaluate({{}, {&table[word], DType::u64, {}}, Bindings()});
    }
    or_wait([&] {
      if (!table.empty()) queue().upload(table.data(), in_arena(table_offset_), table_bytes());
      for (size_t i = 0; i < frame.inputs.size(); ++i) {
        const Port& port = ports_[i];
        if (port.bytes == 0) continue;
        const TensorView dense = packed(frame, port, frame.inputs[i]);
        if (port.packed) copy_elements(frame.inputs[i], dense);
        queue().upload(dense.data, in_arena(port.offset), port.bytes);
      }
    });
    if (frame.is_timed) queue().finish();
  }

  void end(const Frame& frame) {
    const std::span<const Port> ports = std::span(ports_).subspan(frame.inputs.size());
    or_wait([&] {
      if (!frame.is_timed) issue_or_replay();
    });
    if (!script.statuses.empty()) check_statuses();
    and_wait([&] {
      for (size_t o = 0; o < ports.size(); ++o) {
        if (ports[o].bytes == 0) continue;
        queue().download(in_arena(ports[o].offset), packed(frame, ports[o], frame.outputs[o]).data,
                         ports[o].bytes);
      }
    });
    for (size_t o = 0; o < ports.size(); ++o) {
      if (ports[o].packed)
        copy_elements(packed(frame, ports[o], frame.outputs[o]), frame.outputs[o]);
    }
  }

  /// This comes before the downloads, so that a failed run leaves the host's states as they were.
  void check_statuses() {
    and_wait(
        [&] { queue().download(in_arena(table_offset_), table_after_.data(), table_bytes()); });
    for (const auto& [word, raise, origins] : script.statuses) {
      if (table_after_[word] == 0) continue;
      within(describe(*origins), std::bind_front(raise, table_after_[word + 1]));
    }
  }

  const Residents& residents_;
  const Driver& driver_;
  std::vector<Port> ports_;  // The inputs, and then the outputs.
  int64_t table_offset_ = 0;
  int64_t arena_bytes_ = 0;
  std::vector<int64_t> table_after_;

  // As of the last run:
  Workspace* workspace_ = nullptr;
  std::span<const Buffer> buffers_;
  std::vector<Pointer> bases_;  // By port.
  int64_t arena_seen_ = 0;
  int64_t runs_here_ = 0;
  std::shared_ptr<Recording> recording_;
};

/// The tensors as the kernels see them.
std::vector<TensorView> on_device(std::span<const TensorView> views) {
  std::vector<TensorView> result(views.begin(), views.end());
  for (TensorView& view : result) {
    if (view.memory == Memory::host) view = {nullptr, view.dtype, view.shape};
  }
  return result;
}

/// Times what `write` makes of kernel `k`, in memory of its own, so no caller's tensor is touched.
double seconds_alone(const Lowering& lowering, size_t k, const Residents& residents,
                     const Bindings& bindings, Workspaces& workspaces,
                     const std::function<void(ScriptWriter&)>& write) {
  const Graph empty;
  const Dataflow flow(empty, {});
  const Call call{bindings, {}, {}, {}};
  const auto execution = std::make_shared<Execution>(residents);
  ScriptWriter writer(*residents.driver, flow, call, lowering.copier, execution->script,
                      execution->runner());
  writer.begin(lowering.fusions[k], lowering.kernels[k]);
  write(writer);
  Schedule schedule = writer.binder.finish();
  execution->complete(schedule, flow, call, execution);
  return execution->rehearse({schedule.buffers, {}, {}, nullptr, nullptr, &workspaces});
}

}  // namespace

Schedule bind(const Lowering& lowering, const Dataflow& flow, const Residents& residents,
              const Call& call) {
  check_process(*residents.driver);
  const std::vector<TensorView> inputs = on_device(call.inputs);
  const std::vector<TensorView> outputs = on_device(call.outputs);
  std::vector<Alias> aliases(call.aliases.begin(), call.aliases.end());
  std::erase_if(aliases, [&](const Alias& alias) {
    return inputs[alias.input].memory == Memory::host ||
           outputs[alias.output].memory == Memory::host;
  });
  const Call device_call{call.bindings, inputs, outputs, aliases};

  const auto execution = std::make_shared<Execution>(residents);
  ScriptWriter writer(*residents.driver, flow, device_call, lowering.copier, execution->script,
                      execution->runner());
  const ProbeSteps probes(lowering.graph, [execution](const Frame&, const Place& at) {
    return execution->download(at);
  });
  Workspaces for_contests;
  for (size_t k = 0; k < lowering.fusions.size(); ++k) {
    writer.begin(lowering.fusions[k], lowering.kernels[k]);
    writer.referee = [&, k](const Contest& contest) {
      return residents.verdicts.winner(contest, writer, [&](const auto& write) {
        return seconds_alone(lowering, k, residents, call.bindings, for_contests, write);
      });
    };
    try {
      lowering.binds[k](writer);
    } catch (const Error&) {
      within(describe(lowering.kernels[k].origins), [] { throw; });
    }
    probes.add(writer.binder, lowering.fusions[k]);
  }
  Schedule schedule = writer.binder.finish();
  execution->complete(schedule, flow, call, execution);
  return schedule;
}

}  // namespace pippin::gpu
