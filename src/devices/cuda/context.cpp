#include "devices/cuda/context.h"

#include "base/error.h"

namespace pippin::cuda {

// Destructors need a scope too, so it doesn't throw: the call that follows reports the failure.
PrimaryContext::Scope::Scope(const PrimaryContext& context)
    : api_(context.api()), is_pushed_(api_.cuCtxPushCurrent_v2.unchecked(context.handle_) == 0) {}

PrimaryContext::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (is_pushed_) api_.cuCtxPopCurrent_v2.unchecked(&popped);
}

PrimaryContext::PrimaryContext(std::shared_ptr<const DriverApi> api, int ordinal)
    : api_(std::move(api)), ordinal_(ordinal) {
  api_->cuDeviceGet(&device_, ordinal);
  api_->cuDevicePrimaryCtxRetain(&handle_, device_);
}

PrimaryContext::~PrimaryContext() { api_->cuDevicePrimaryCtxRelease_v2.unchecked(device_); }

gpu::Allocation PrimaryContext::allocate(int64_t bytes) const {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  const int status = api_->cuMemAlloc_v2.unchecked(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    throw Error(text("cuda:{} is out of memory: it has no room for {} bytes", ordinal_, bytes),
                "use a smaller batch, or free what else is on the GPU");
  }
  if (status != 0) api_->raise("cuMemAlloc", status);
  const auto free = [api = api_.get()](void* block) {
    api->cuMemFree_v2.unchecked(reinterpret_cast<CUdeviceptr>(block));
  };
  return hold(std::unique_ptr<void, decltype(free)>(reinterpret_cast<void*>(address), free));
}

bool PrimaryContext::owns(const void* address) const {
  const Scope scope(*this);
  int owner = -1;
  const int status = api_->cuPointerGetAttribute.unchecked(
      &owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, reinterpret_cast<CUdeviceptr>(address));
  return status == 0 && owner == ordinal_;
}

}  // namespace pippin::cuda
