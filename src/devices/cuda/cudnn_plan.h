#pragma once

// cuDNN's backend interface, in which everything is a descriptor with attributes.

#include <deque>
#include <mutex>
#include <span>

#include "devices/cuda/libraries.h"
#include "devices/gpu/driver.h"

namespace pippin::cuda {

class Descriptor {
 public:
  Descriptor(const Cudnn& api, int kind);

  Descriptor& set(int attribute, int type, const auto& value) {
    return set_array(attribute, type, &value, 1);
  }
  Descriptor& set(int attribute, const Extents& values) {
    return set_array(attribute, CUDNN_TYPE_INT64, values.begin(), std::ssize(values));
  }
  Descriptor& set(int attribute, const Descriptor& part) {
    return set(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.handle());
  }
  Descriptor& set_array(int attribute, int type, const void* values, int64_t count);
  /// Throws if cuDNN doesn't support what is described.
  const Descriptor& finalize();

  int64_t count(int attribute, int type) const;
  /// Fills at most `count` values, and returns how many. Descriptors are filled in place.
  int64_t get(int attribute, int type, void* values, int64_t count) const;

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

 private:
  const Cudnn& api_;
  Owned<cudnnBackendDescriptor_t> handle_;
};

/// One operation, and the engine that runs it. Describe it, build it, and then run it.
class CudnnPlan {
 public:
  explicit CudnnPlan(const Cudnn& api) : api_(api) {}

  /// A descriptor that lives as long as the plan.
  Descriptor& add(int kind) { return descriptors_.emplace_back(api_, kind); }
  /// The next of the tensors that `run` takes.
  const Descriptor& add_tensor(const gpu::Operand& operand);
  /// A number that `run` supplies. There may be one, after the last tensor.
  const Descriptor& add_number(float value);

  /// Goes through the engines that cuDNN recommends, from `first_engine` on, and takes one that
  /// keeps to Pippin's promises of precision. Throws if there is none.
  void build(cudnnHandle_t handle, const Descriptor& operation, size_t first_engine);

  size_t engine() const { return engine_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  void run(cudnnHandle_t handle, std::span<const gpu::Pointer> tensors, gpu::Pointer scratch) const;

 private:
  Descriptor& describe(const gpu::Operand& operand);
  bool is_precise(const Descriptor& configuration);

  const Cudnn& api_;
  std::deque<Descriptor> descriptors_;
  Extents ids_;
  alignas(16) float number_ = 0;
  bool is_f32_ = false;
  const Descriptor* execution_ = nullptr;
  size_t engine_ = 0;
  int64_t scratch_bytes_ = 0;
  mutable std::mutex mutex_;  // cuDNN doesn't promise that two threads may run one plan.
};

}  // namespace pippin::cuda
