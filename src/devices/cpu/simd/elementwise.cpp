#include "devices/cpu/simd/maths.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// An operand's row, whose step is 1 or, if `kRepeats`, 0.
template <class T, bool kRepeats = false>
struct Row {
  HWY_INLINE Row(const Block& block, int64_t row) : data(row_of<const T>(block, row)) {
    if constexpr (kRepeats) repeated = load_splat(data);
  }
  HWY_INLINE Floats at(int64_t column) const { return kRepeats ? repeated : load(data + column); }
  HWY_INLINE Floats first(int64_t count, int64_t column) const {
    return kRepeats ? repeated : load_first(count, data + column);
  }

  const T* data;
  Floats repeated = hn::Zero(kF32);
};

/// Several vectors at a time, which gives a long chain of arithmetic something to overlap with.
template <auto kFunction, class Out, class... Rows>
HWY_INLINE void map_row(Out* out, int64_t columns, Rows... rows) {
  constexpr int kUnroll = 2;
  int64_t column = 0;
  for (; column + kUnroll * kLanes <= columns; column += kUnroll * kLanes) {
    Floats results[kUnroll];
    PIPPIN_UNROLL for (int i = 0; i < kUnroll; ++i) results[i] =
        kFunction(rows.at(column + i * kLanes)...);
    PIPPIN_UNROLL for (int i = 0; i < kUnroll; ++i) store(results[i], out + column + i * kLanes);
  }
  for (; column + kLanes <= columns; column += kLanes)
    store(kFunction(rows.at(column)...), out + column);
  if (const int64_t left = columns - column; left > 0) {
    store_first(left, kFunction(rows.first(left, column)...), out + column);
  }
}

// The loops copy their arguments, which a store might otherwise be thought to change.

template <auto kFunction, class From = float, class To = float>
void unary(const LoopArgs& given) {
  const LoopArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    map_row<kFunction>(row_of<To>(args.out, row), args.columns, Row<From>(args.in[0], row));
  }
}

template <auto kFunction, bool kLeftRepeats, bool kRightRepeats>
HWY_INLINE void binary_rows(const LoopArgs args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    map_row<kFunction>(row_of<float>(args.out, row), args.columns,
                       Row<float, kLeftRepeats>(args.in[0], row),
                       Row<float, kRightRepeats>(args.in[1], row));
  }
}

template <auto kFunction>
void binary(const LoopArgs& args) {
  if (args.in[1].step == 0) return binary_rows<kFunction, false, true>(args);
  if (args.in[0].step == 0) return binary_rows<kFunction, true, false>(args);
  binary_rows<kFunction, false, false>(args);
}

HWY_INLINE Floats same(Floats x) { return x; }
HWY_INLINE Floats neg(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats abs(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats rsqrt(Floats x) { return splat(1) / hn::Sqrt(x); }
HWY_INLINE Floats add(Floats a, Floats b) { return a + b; }
HWY_INLINE Floats sub(Floats a, Floats b) { return a - b; }
HWY_INLINE Floats mul(Floats a, Floats b) { return a * b; }
HWY_INLINE Floats div(Floats a, Floats b) { return a / b; }

HWY_INLINE Floats through_bf16(Floats x) {
  return hn::BitCast(kF32, bf16_bits(x) & hn::Set(kU32, 0xffff'0000));
}

HWY_INLINE Floats through_f16(Floats x) {
  const hn::Rebind<hwy::float16_t, decltype(kF32)> f16;
  return hn::PromoteTo(kF32, hn::DemoteTo(f16, x));
}

/// The compiler vectorises this, once for each way that the operands can repeat.
template <class T, int kRepeats = 0>
void select(const LoopArgs& given) {
  const LoopArgs args = given;
  if constexpr (kRepeats < 7) {
    const int repeats = (args.in[0].step == 0 ? 1 : 0) + (args.in[1].step == 0 ? 2 : 0) +
                        (args.in[2].step == 0 ? 4 : 0);
    if (repeats != kRepeats) return select<T, kRepeats + 1>(args);
  }
  using Unaligned [[gnu::aligned(1), gnu::may_alias]] = T;
  for (int64_t row = 0; row < args.rows; ++row) {
    const auto* condition = row_of<const uint8_t>(args.in[0], row);
    const Unaligned* yes = row_of<const T>(args.in[1], row);
    const Unaligned* no = row_of<const T>(args.in[2], row);
    Unaligned* out = row_of<T>(args.out, row);
    for (int64_t i = 0; i < args.columns; ++i) {
      const T a = yes[(kRepeats & 2) != 0 ? 0 : i];
      const T b = no[(kRepeats & 4) != 0 ? 0 : i];
      out[i] = condition[(kRepeats & 1) != 0 ? 0 : i] != 0 ? a : b;
    }
  }
}

}  // namespace

Loop mark_loop(DType as) {
  if (as == DType::bf16) return unary<through_bf16>;
  return kHasF16 ? unary<through_f16> : nullptr;
}

Loop select_loop(DType dtype) { return size_of(dtype) == 4 ? select<uint32_t> : nullptr; }

Loop apply_loop(Fn fn, DType dtype) {
  if (dtype != DType::f32) return nullptr;
  switch (fn) {
    case Fn::neg: return unary<neg>;
    case Fn::abs: return unary<abs>;
    case Fn::sqrt: return unary<sqrt>;
    case Fn::rsqrt: return unary<rsqrt>;
    case Fn::exp: return unary<exp>;
    case Fn::log: return unary<log>;
    case Fn::erf: return unary<erf>;
    case Fn::tanh: return unary<tanh>;
    case Fn::sigmoid: return unary<sigmoid>;
    case Fn::silu: return unary<silu>;
    case Fn::gelu: return unary<gelu>;
    case Fn::gelu_tanh: return unary<gelu_tanh>;
    case Fn::add: return binary<add>;
    case Fn::sub: return binary<sub>;
    case Fn::mul: return binary<mul>;
    case Fn::div: return binary<div>;
    case Fn::min: return binary<minimum>;
    case Fn::max: return binary<maximum>;
    default: return nullptr;
  }
}

Loop cast_loop(DType from, DType to) {
  if (to == DType::f32) {
    if (from == DType::f32) return unary<same>;
    if (from == DType::f16) return unary<same, Half>;
    if (from == DType::bf16) return unary<same, BFloat16>;
  }
  if (from == DType::f32) {
    if (to == DType::f16 && kHasF16) return unary<same, float, Half>;
    if (to == DType::bf16) return unary<same, float, BFloat16>;
  }
  return nullptr;
}

}  // namespace pippin::cpu::PIPPIN_ISA
