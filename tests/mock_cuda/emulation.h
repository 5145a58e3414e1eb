// CUDA's built-ins for the host's compiler, as far as Pippin's kernels use them.

#include <math.h>

#include "emulated_kernel.h"

static const EmulatedThread* running;

#define __CUDACC__
#define __global__
#define __device__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx (running->thread)
#define blockIdx (running->block)
#define __syncthreads() running->wait_for_block()
#define __uint_as_float(bits) __builtin_bit_cast(float, unsigned{bits})
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float{x})
#define __umul64hi(a, b) static_cast<unsigned long long>(__uint128_t{a} * (b) >> 64)
#define __popcll __builtin_popcountll

// The only PTX is in the prelude's two conversions, between `x` and `bits`.
#define asm(...)                                       \
  if (__builtin_strstr(#__VA_ARGS__, "cvt.f32.f16")) { \
    x = running->from_half(bits);                      \
  } else {                                             \
    bits = running->to_half(x);                        \
  }

template <class T>
T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
T max(T a, T b) {
  return a > b ? a : b;
}

template <class T>
T rsqrt(T x) {
  return 1 / sqrt(x);
}

template <class T>
T __shfl_xor_sync(unsigned /*members*/, T value, int gap) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = running->shuffle(bits, (threadIdx.x % 32) ^ gap);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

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
