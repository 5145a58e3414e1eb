#pragma once

// Makes a `Loop` from a function of vectors. A row's tail goes through the same function as the
// rest, so an element's bits don't depend on where it lies.

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

/// An operand's row, whose step is 1 or, if `kRepeats`, 0.
template <class T, bool kRepeats = false>
struct Row {
  HWY_INLINE Row(const Block& block, int64_t row) : data(row_of<const T>(block, row)) {
    if constexpr (kRepeats) repeated = load_splat(data);
  }
  HWY_INLINE Floats at(int64_t column) const {
    return kRepeats ? repeated : in_register(load(data + column));
  }
  HWY_INLINE Floats first(int64_t count, int64_t column) const {
    return kRepeats ? repeated : load_first(count, data + column);
  }

  const T* data;
  Floats repeated = hn::Zero(kF32);
};

/// Takes `kUnroll` vectors at a time. Two keep a processor busy, and more only grow the code.
template <auto kFunction, int kUnroll, class To, class... Rows>
HWY_INLINE void map_row(To* out, int64_t columns, Rows... rows) {
  int64_t column = 0;
  if constexpr (kUnroll > 1) {
    for (; column + kUnroll * kLanes <= columns; column += kUnroll * kLanes) {
      decltype(kFunction(rows.at(0)...)) results[kUnroll];
      PIPPIN_UNROLL
      for (int i = 0; i < kUnroll; ++i) results[i] = kFunction(rows.at(column + i * kLanes)...);
      PIPPIN_UNROLL
      for (int i = 0; i < kUnroll; ++i) store(results[i], out + column + i * kLanes);
    }
  }
  for (; column + kLanes <= columns; column += kLanes) {
    store(kFunction(rows.at(column)...), out + column);
  }
  if (const int64_t left = columns - column; left > 0) {
    store_first(left, kFunction(rows.first(left, column)...), out + column);
  }
}

// The loops copy their arguments, which a store might otherwise be thought to change.

template <auto kFunction, int kUnroll = 1, class From = float, class To = float>
void unary(const LoopArgs& given) {
  const LoopArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    map_row<kFunction, kUnroll>(row_of<To>(args.out, row), args.columns,
                                Row<From>(args.in[0], row));
  }
}

template <auto kFunction, int kUnroll, class To, bool kLeftRepeats, bool kRightRepeats>
HWY_INLINE void binary_rows(const LoopArgs args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    map_row<kFunction, kUnroll>(row_of<To>(args.out, row), args.columns,
                                Row<float, kLeftRepeats>(args.in[0], row),
                                Row<float, kRightRepeats>(args.in[1], row));
  }
}

template <auto kFunction, int kUnroll = 1, class To = float>
void binary(const LoopArgs& args) {
  if (args.in[1].step == 0) return binary_rows<kFunction, kUnroll, To, false, true>(args);
  if (args.in[0].step == 0) return binary_rows<kFunction, kUnroll, To, true, false>(args);
  binary_rows<kFunction, kUnroll, To, false, false>(args);
}

/// One copy of a long and seldom used function, to be shared by all the paths through its loop.
template <auto kFunction>
HWY_NOINLINE Floats called(Floats a, Floats b) {
  return kFunction(a, b);
}

}  // namespace pippin::cpu::PIPPIN_ISA
