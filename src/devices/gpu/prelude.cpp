#include "devices/gpu/prelude.h"

namespace pippin::gpu {
namespace {

// `ACROSS_LANES` folds `x` over each run of `lanes` threads, a power of two, and gives all of them
// the result. `combined` is an expression in `x` and `other`. The whole group must reach it.
//
// `over` divides by a number of at least 1, to within 2 ulp, and takes one beyond 2¹²⁶ as infinite.
//
// Every kernel begins with `ENTER`, which waits for the kernel before it and lets the next one be
// set up. So a queue may launch a kernel while the last is still running.

constexpr std::string_view kCuda = R"(typedef long long i64;
typedef unsigned long long u64;
typedef double f64, widest;
#define KERNEL(name, groups, parameter) \
  extern "C" __global__ void __launch_bounds__(256, groups) name(const parameter)
#define FUNCTION static __device__ inline
#define GLOBAL
#define SHARED __shared__ __align__(16)
#define ALIGNED(bytes) __align__(bytes)
#define UNROLL _Pragma("unroll")
#define BARRIER __syncthreads()
#define GROUP ((Index)blockIdx.x)
#define THREAD ((int)threadIdx.x)
#define AT(T, word) ((T*)(word))
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define mul_hi __umul64hi
#define popcount __popcll
#define ACROSS_LANES(T, x, combined) \
  for (int gap = min(lanes, 32) / 2; gap > 0; gap /= 2) { \
    const T other = (T)__shfl_xor_sync(0xffffffffu, x, gap); \
    x = combined; \
  } \
  if (lanes > 32) { \
    T* const warps = (T*)exchange + (THREAD - lane) / 32; \
    if (lane % 32 == 0) warps[lane / 32] = x; \
    BARRIER; \
    x = warps[0]; \
    for (int i = 1; i < lanes / 32; ++i) { const T other = warps[i]; x = combined; } \
    BARRIER; \
  }
#if __CUDA_ARCH__ >= 900
#define ENTER asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory")
#else
#define ENTER
#endif
FUNCTION float over(float a, float b) { return __fdividef(a, b); }
FUNCTION double over(double a, double b) { return a / b; }
)";

// All that is written in PTX. An emulator defines these itself.
//
// A word holds two narrow numbers, the first in its lower half. Of an 8 × 8 matrix, thread t of a
// warp has the word at row t / 4 and column t % 4 * 2. `load_matrices` reads four, of which thread
// t points at row t % 8 of matrix t / 8. `multiply_` adds to 16 × 8 sums the product of a 16 × 16
// matrix, whose quarters go down and then across, and the transpose of an 8 × 16 one.
constexpr std::string_view kPtx = R"ptx(#ifdef __CUDA_ARCH__
FUNCTION float from_f16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION unsigned short to_f16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
FUNCTION float quick_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}
#define NARROW_MATRICES(T) \
  FUNCTION unsigned word_of_##T(float first, float second) { \
    unsigned word; \
    asm("cvt.rn." #T "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first)); \
    return word; \
  } \
  FUNCTION void multiply_##T(float* sums, const unsigned* a, const unsigned* b) { \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." #T "." #T ".f32 " \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
  }
NARROW_MATRICES(f16)
NARROW_MATRICES(bf16)
#define IN_SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define MATRIX_LOAD(name, form) \
  FUNCTION void name(unsigned* words, const unsigned short* row) { \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
                 : IN_SHARED(row) : "memory"); \
  }
MATRIX_LOAD(load_matrices, "")
MATRIX_LOAD(load_transposes, ".trans")
// Starts to fill 16 bytes of shared memory, with zeros if there is nothing to copy.
FUNCTION void start_copy(void* to, const void* from, bool is_there) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: IN_SHARED(to), "l"(from), "r"(is_there ? 16 : 0) : "memory");
}
FUNCTION void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif
)ptx";

// An address is twice an offset, plus one if that is into the weights.
constexpr std::string_view kOpenCl = R"(#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef ulong u64;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64, widest;
#else
typedef float widest;
#endif
#define KERNEL(name, groups, parameter) \
  __kernel __attribute__((reqd_work_group_size(256, 1, 1))) \
  void name(__global char* arena, __global char* weights, const parameter)
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local __attribute__((aligned(16)))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define UNROLL
#define ENTER
#define over(a, b) ((a) / (b))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define GROUP ((Index)get_group_id(0))
#define THREAD ((int)get_local_id(0))
#define AT(T, word) ((__global T*)(((word) & 1 ? weights : arena) + ((word) >> 1)))
#define ACROSS_LANES(T, x, combined) { \
  __local T* const row = (__local T*)exchange + (THREAD - lane); \
  row[lane] = x; \
  BARRIER; \
  if (lane < 16) { \
    for (int i = lane + 16; i < lanes; i += 16) { const T other = row[i]; x = combined; } \
    row[lane] = x; \
  } \
  BARRIER; \
  x = row[0]; \
  for (int i = 1; i < lanes && i < 16; ++i) { const T other = row[i]; x = combined; } \
  BARRIER; \
}
FUNCTION float from_f16(ushort bits) { return vload_half(0, (const half*)&bits); }
FUNCTION ushort to_f16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
)";

// A kernel defines `Index`, and has its words in `p`. `LOCATE` and `PLACE` work on the fields of a
// `Space`. `MULTIPLY` adds to a thread's 4 × 4 block at (y, x) the product of two tiles 16 deep.
constexpr std::string_view kCommon = R"(typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef float f32;
#define ITEM (GROUP * 256 + THREAD)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); ++i)
#define LENGTH(words) ((int)(sizeof(words) / 8))
#define INFINITE as_float(0x7f800000u)
#define QUOTIENT(a, b) \
  (sizeof(Index) == 4 || ((u64)(a) | (u64)(b)) >> 32 == 0 ? (Index)((u32)(a) / (u32)(b)) \
                                                          : (Index)((a) / (b)))
#define LOCATE(flat) \
  Index at[LENGTH(p.bases)] = {0}; \
  { \
    Index rest = flat; \
    EACH(axis, LENGTH(p.sizes)) if (axis < p.rank) { \
      const Index next = axis + 1 < p.rank ? QUOTIENT(rest, p.sizes[axis]) : 0; \
      const Index along = rest - next * (Index)p.sizes[axis]; \
      EACH(n, LENGTH(p.bases)) at[n] += along * (Index)p.strides[axis * LENGTH(p.bases) + n]; \
      rest = next; \
    } \
  }
#define PLACE(T, n) (AT(T, p.bases[n]) + at[n])
#define PACK(T, lanes) \
  typedef struct ALIGNED(sizeof(T) * lanes < 16 ? sizeof(T) * lanes : 16) { T at[lanes]; } T##x##lanes;
#define PACKS(T) PACK(T, 4) PACK(T, 8)
PACKS(i8) PACKS(u8) PACKS(i16) PACKS(u16) PACKS(i32) PACKS(u32) PACKS(i64) PACKS(u64) PACKS(f32)
#if defined(cl_khr_fp64) || defined(__CUDACC__)
PACKS(f64)
#endif
#define LOAD(T, lanes, from) (*(GLOBAL const T##x##lanes*)(from))
#define FETCH(T, lanes, pack, from, moves) \
  T##x##lanes pack; \
  if (moves) pack = LOAD(T, lanes, from); \
  else EACH(l, lanes) pack.at[l] = *(from)
#define MULTIPLY(sums, left, right, multiply_add) \
  EACH(deep, 16) EACH(r, 4) EACH(c, 4) \
    sums[r][c] = multiply_add((left)[deep][y + r], (right)[deep][x + c], sums[r][c])
#define WRAPPING_FMA(a, b, c) ((u64)(a) * (u64)(b) + (u64)(c))
#define FAIL(status, value) { AT(i64, status)[0] = 1; AT(i64, status)[1] = (i64)(value); return; }
FUNCTION f32 from_bf16(u16 bits) { return as_float((u32)bits << 16); }
FUNCTION u16 to_bf16(f32 x) {
  const u32 bits = as_uint(x);
  return (u16)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
// Rounds to odd, so that a second rounding, to a narrower type, is as good as a single one.
FUNCTION f32 to_odd(widest x) {
  const f32 near = (f32)x;
  if (near == x || x != x) return near;
  return as_float((as_uint(near) - (fabs((widest)near) > fabs(x) ? 1u : 0u)) | 1u);
}
FUNCTION u64 power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) result *= exponent % 2 != 0 ? base : 1;
  return result;
}
)";

}  // namespace

std::string prelude(Dialect dialect) {
  if (dialect == Dialect::opencl) return std::string(kOpenCl).append(kCommon);
  return std::string(kCuda).append(kPtx).append(kCommon);
}

}  // namespace pippin::gpu
