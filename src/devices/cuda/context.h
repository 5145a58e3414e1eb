#pragma once

#include <memory>

#include "devices/cuda/libraries.h"
#include "devices/gpu/driver.h"

namespace pippin::cuda {

/// A share in a GPU's primary context, which the CUDA runtime uses too. So addresses from PyTorch
/// and its like are good here.
class PrimaryContext : public std::enable_shared_from_this<PrimaryContext> {
 public:
  /// Makes the context this thread's for a while, and then puts back the one that was.
  class Scope {
   public:
    explicit Scope(const PrimaryContext& context);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    const DriverApi& api_;
    bool is_pushed_;
  };

  PrimaryContext(std::shared_ptr<const DriverApi> api, int ordinal);
  PrimaryContext(const PrimaryContext&) = delete;
  ~PrimaryContext();

  const DriverApi& api() const { return *api_; }
  int ordinal() const { return ordinal_; }

  /// Shares an object that was made in this context, and will destroy it there.
  template <class Object, class Deleter>
  std::shared_ptr<Object> hold(std::unique_ptr<Object, Deleter> owned) const {
    const auto destroy = [self = shared_from_this(), deleter = owned.get_deleter()](Object* held) {
      const Scope scope(*self);
      deleter(held);
    };
    return {owned.release(), destroy};
  }

  gpu::Allocation allocate(int64_t bytes) const;
  /// Whether the driver knows `address` as this GPU's.
  bool owns(const void* address) const;

 private:
  std::shared_ptr<const DriverApi> api_;
  int ordinal_;
  CUdevice device_ = 0;
  CUcontext handle_ = nullptr;
};

inline CUdeviceptr address_of(gpu::Pointer pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer.base) + pointer.offset;
}

/// The same, as the libraries take it.
inline void* raw(gpu::Pointer pointer) { return reinterpret_cast<void*>(address_of(pointer)); }

}  // namespace pippin::cuda
