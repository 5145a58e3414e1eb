// Logic, and the arithmetic of indices. The compiler vectorises these loops over `compute`.

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

template <class T>
HWY_INLINE auto element(const T* row, int64_t column) {
  if constexpr (std::is_same_v<T, Bool>) {
    return static_cast<uint8_t>(row[column].byte != 0);
  } else {
    T value;
    copy_bytes(&value, row + column, sizeof(T));
    return value;
  }
}

template <Fn kFn, class T, int kLeftStep, int kRightStep>
HWY_INLINE void apply_rows(const LoopArgs args) {
  constexpr FnInfo kInfo = info(kFn);
  using Result = std::conditional_t<kInfo.is_predicate || std::is_same_v<T, Bool>, uint8_t, T>;
  for (int64_t row = 0; row < args.rows; ++row) {
    const T* left = row_of<const T>(args.in[0], row);
    const T* right = row_of<const T>(args.in[kInfo.arity - 1], row);
    Result* out = row_of<Result>(args.out, row);
    for (int64_t i = 0; i < args.columns; ++i) {
      const auto result = static_cast<Result>(
          compute(kFn, element(left, i * kLeftStep), element(right, i * kRightStep)));
      copy_bytes(out + i, &result, sizeof(result));
    }
  }
}

template <Fn kFn, class T>
void apply(const LoopArgs& args) {
  if constexpr (info(kFn).arity == 2) {
    if (args.in[1].step == 0) return apply_rows<kFn, T, 1, 0>(args);
    if (args.in[0].step == 0) return apply_rows<kFn, T, 0, 1>(args);
  }
  apply_rows<kFn, T, 1, 1>(args);
}

/// The loop for `fn`, if it is one of those listed.
template <class T, Fn... kListed>
Loop loop_among(Fn fn) {
  Loop loop = nullptr;
  ((loop = fn == kListed ? apply<kListed, T> : loop), ...);
  return loop;
}

template <class T>
Loop arithmetic_loop(Fn fn) {
  using enum Fn;
  return loop_among<T, add, sub, mul, min, max, equal, less, less_equal>(fn);
}

}  // namespace

Loop integer_loop(Fn fn, DType dtype) {
  // Baseline x86 lacks most of these instructions, so the plain loops do as well.
  if constexpr (kLanes == 1) return nullptr;
  using enum Fn;
  switch (dtype) {
    case DType::boolean: return loop_among<Bool, logical_not, logical_and, logical_or, equal>(fn);
    case DType::i8: return loop_among<int8_t, max>(fn);
    case DType::u8: return loop_among<uint8_t, max>(fn);
    case DType::i32: return arithmetic_loop<int32_t>(fn);
    case DType::i64: return arithmetic_loop<int64_t>(fn);
    default: return nullptr;
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
