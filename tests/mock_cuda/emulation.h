// CUDA's built-ins for the host's compiler, as far as Pippin's kernels use them.

#include "emulated_kernel.h"

static const EmulatedThread* running;

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx (running->thread)
#define blockIdx (running->block)
#define blockDim (running->threads)
#define gridDim (running->blocks)
#define __syncthreads() running->wait_for_block()

template <class Parameter>
constexpr unsigned long parameter_bytes(void (*)(Parameter)) {
  return sizeof(Parameter);
}

template <class Parameter>
void call_kernel(void (*kernel)(Parameter), const void* parameter) {
  kernel(*static_cast<const Parameter*>(parameter));
}

#define EMULATE(name)                                                                  \
  extern "C" const EmulatedKernel emulated_##name = {                                  \
      parameter_bytes(name), [](const void* parameter, const EmulatedThread* thread) { \
        running = thread;                                                              \
        call_kernel(name, parameter);                                                  \
      }};
