#pragma once

// What stays on a device for as long as a compiled graph lives: its kernels and its weights.

#include <map>
#include <memory>
#include <vector>

#include "devices/gpu/lowering.h"
#include "devices/gpu/verdicts.h"

namespace pippin::gpu {

/// Throws in the child of a fork, where the driver's threads and handles are gone.
void check_process(const Driver& driver);

/// Keeps the driver alive for as long as one of its objects. The child of a fork leaks the object.
template <class T>
std::shared_ptr<T> tied_to(std::shared_ptr<const Driver> driver, std::shared_ptr<T> object) {
  auto* owner = new std::shared_ptr<T>(std::move(object));
  return {owner->get(), [owner, driver = std::move(driver)](T*) {
            if (!driver->is_inherited()) delete owner;
          }};
}

/// Throws, without trying, for more than the device allows.
Allocation allocate(const std::shared_ptr<const Driver>& driver, int64_t bytes);

struct Residents {
  Residents(std::shared_ptr<const Driver> shared, const Lowering& lowering);

  std::shared_ptr<const Driver> driver;
  std::vector<std::shared_ptr<const Module>> modules;
  std::vector<void*> kernels;  ///< By entry.
  Allocation weights;
  std::map<int, Layout> layouts;  ///< By constant: where it lies in `weights`.
  Verdicts verdicts;
};

}  // namespace pippin::gpu
