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
#define __fdividef(a, b) ((a) / (b))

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

// What the prelude writes in PTX, with the layouts of NVIDIA's manual.

inline float from_f16(unsigned short bits) { return running->from_half(bits); }
inline unsigned short to_f16(float x) { return running->to_half(x); }
inline float quick_exp(float x) { return exp(x); }
static float from_bf16(unsigned short bits);
static unsigned short to_bf16(float x);

#define word_of_f16(first, second) (to_f16(first) | unsigned{to_f16(second)} << 16)
#define word_of_bf16(first, second) (to_bf16(first) | unsigned{to_bf16(second)} << 16)
#define multiply_f16(...) multiply_in_warp(from_f16, __VA_ARGS__)
#define multiply_bf16(...) multiply_in_warp(from_bf16, __VA_ARGS__)
#define load_matrices(...) load_in_warp(false, __VA_ARGS__)
#define load_transposes(...) load_in_warp(true, __VA_ARGS__)

/// Calls `use` with the `own` of each thread of the warp, while none of them can go on.
template <class T, class Use>
void with_warp(T own, Use use) {
  static T all[1024];
  all[threadIdx.x] = own;
  running->shuffle(0, 0);
  use(all + threadIdx.x / 32 * 32, threadIdx.x % 32);
  running->shuffle(0, 0);
}

inline void multiply_in_warp(float (*widen)(unsigned short), float* sums, const unsigned* a,
                             const unsigned* b) {
  struct Factors {
    const unsigned* a;
    const unsigned* b;
  };
  with_warp(Factors{a, b}, [&](const Factors* warp, unsigned lane) {
    for (unsigned i = 0; i < 4; ++i) {
      for (unsigned k = 0; k < 16; ++k) {
        const unsigned left = warp[lane / 4 * 4 + k % 8 / 2].a[k / 8 * 2 + i / 2];
        const unsigned right = warp[(lane % 4 * 2 + i % 2) * 4 + k % 8 / 2].b[k / 8];
        sums[i] += widen(left >> k % 2 * 16) * widen(right >> k % 2 * 16);
      }
    }
  });
}

inline void load_in_warp(bool transposes, unsigned* words, const unsigned short* row) {
  with_warp(row, [&](const unsigned short* const* rows, unsigned lane) {
    for (unsigned matrix = 0; matrix < 4; ++matrix, rows += 8) {
      const auto at = [&](unsigned column) -> unsigned {
        return transposes ? rows[column][lane / 4] : rows[lane / 4][column];
      };
      words[matrix] = at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
    }
  });
}

/// A copy spoils its destination at once, and arrives only when it is waited for.
struct PendingCopies {
  struct {
    void* to;
    const void* from;
  } each[64];
  int count;
};
static PendingCopies pending_copies[1024];

inline void start_copy(void* to, const void* from, bool is_there) {
  static constexpr char kZeros[16] = {};
  PendingCopies& own = pending_copies[threadIdx.x];
  own.each[own.count++] = {__builtin_memset(to, 0xff, 16), is_there ? from : kZeros};
}

inline void finish_copies() {
  for (PendingCopies& own = pending_copies[threadIdx.x]; own.count > 0;) {
    const auto [to, from] = own.each[--own.count];
    __builtin_memcpy(to, from, 16);
  }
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
