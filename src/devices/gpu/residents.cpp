#include "devices/gpu/residents.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "base/fork.h"
#include "base/memory.h"
#include "ops/sliding.h"
#include "runtime/disk_cache.h"

namespace pippin::gpu {
namespace {

std::string binary_of(const Driver& driver, const Source& source) {
  const Description& device = driver.description();
  const auto build = [&] { return driver.build(source); };
  if (device.caches_builds) return build();
  return DiskCache().find_or_compile({source.text, device.product, device.compiler},
                                     text("{} kernels for {}", source.name, device.name), build);
}

/// Graphs that differ only in their sizes and weights have the same text, and share its module.
std::shared_ptr<const Module> module_of(const std::shared_ptr<const Driver>& driver,
                                        const Source& source) {
  struct Loaded {
    const Driver* driver;
    std::string text;
    std::shared_ptr<const Module> module;
  };
  constexpr size_t kMaxModules = 64;
  static constinit ForkSafeMutex mutex;
  // The latest first. It is never destroyed, since a driver's library may go first at exit.
  auto& recent = once([] { return std::list<Loaded>(); });
  {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(recent, [&](const Loaded& loaded) {
      return loaded.driver == driver.get() && loaded.text == source.text;
    });
    if (found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
      return found->module;
    }
  }
  auto module = tied_to<const Module>(driver, driver->load(binary_of(*driver, source)));
  const std::lock_guard lock(mutex);
  recent.push_front({driver.get(), source.text, module});
  if (recent.size() > kMaxModules) recent.pop_back();
  return module;
}

/// The constants that are read, each with the order in which its axes are to lie.
std::map<int, Axes> constants_of(const Lowering& lowering) {
  std::map<int, Axes> orders;
  const auto note = [&](Value value) {
    while (value->op.is_view()) value = value.operand(0);
    if (value.as<Constant>()) orders.try_emplace(value->id, all_axes(value.rank()));
  };
  for (const Output& output : lowering.graph.outputs()) note(output.value);
  for (const Fusion& fusion : lowering.fusions) {
    std::ranges::for_each(fusion.reads, note);
    for (const Value anchor : fusion.anchors) {
      const Value weights = anchor.operand(1);
      if (!op_of<Conv>(anchor) || !weights.as<Constant>()) continue;
      orders[weights->id] = channels_last(weights.rank());
    }
  }
  return orders;
}

void upload(Queue& queue, const Literal& constant, const Axes& order, Pointer to) {
  const TensorView& view = constant.view;
  const int64_t size = size_of(view.dtype);
  const TensorView ordered(view.data, view.dtype, permuted(view.shape, order),
                           permuted(view.strides, order));
  if (ordered.element_count() == 0) return;
  const Tensor dense = ordered.is_dense() ? Tensor() : Tensor::copy_of(ordered);
  queue.upload(ordered.is_dense() ? view.data : dense.data(), to, ordered.element_count() * size);
  queue.finish();
  const Range span = reach(view.shape, view.strides);
  constant.storage->release({static_cast<const std::byte*>(view.data) + span.begin * size,
                             static_cast<size_t>(span.size() * size)});
}

}  // namespace

void check_process(const Driver& driver) {
  if (!driver.is_inherited()) return;
  throw Error(text("{} cannot be used after a fork, since the parent process had opened it",
                   driver.description().name),
              "start the process with spawn or exec, or use the cpu device");
}

Allocation allocate(const std::shared_ptr<const Driver>& driver, int64_t bytes) {
  const Description& device = driver->description();
  check(bytes <= device.largest_allocation,
        "{} is out of memory: {} bytes are needed in one piece, but it gives at most {}",
        device.name, bytes, device.largest_allocation);
  return tied_to(driver, driver->allocate(std::max(bytes, kCacheLine)));
}

Residents::Residents(std::shared_ptr<const Driver> shared, const Lowering& lowering)
    : driver(std::move(shared)) {
  check_process(*driver);
  for (const Source& source : lowering.unit.sources()) modules.push_back(module_of(driver, source));
  for (const auto& [name, scope] : lowering.unit.functions()) {
    kernels.push_back(modules[static_cast<size_t>(scope)]->kernel(name));
  }

  const std::map<int, Axes> orders = constants_of(lowering);
  const auto literal = [&](int id) -> const Literal& {
    return lowering.graph.nodes()[id].as<Constant>()->value;
  };
  int64_t bytes = 0;
  for (const auto& [id, order] : orders) {
    const TensorView& view = literal(id).view;
    const int64_t size = size_of(view.dtype);
    layouts[id] = {view.shape, dense_strides(view.shape, order), bytes / size};
    bytes = checked_add(bytes, round_up(view.element_count() * size, kCacheLine));
  }
  weights = allocate(driver, bytes);
  const std::unique_ptr<Queue> queue = driver->make_queue();
  for (const auto& [id, order] : orders) {
    const int64_t offset = layouts[id].offset * size_of(literal(id).view.dtype);
    upload(*queue, literal(id), order, {weights.get(), offset});
  }
}

}  // namespace pippin::gpu
