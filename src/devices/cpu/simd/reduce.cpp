#include "devices/cpu/simd/extreme_lane.h"
#include "devices/cpu/simd/vector.h"
#include "devices/cpu/sum_order.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// Folds a row into one vector, in four independent chains.
template <class Combine>
HWY_INLINE Floats fold(const float* row, int64_t columns, Floats identity, Combine combine) {
  Floats totals[4] = {identity, identity, identity, identity};
  int64_t column = 0;
  for (; column + 4 * kLanes <= columns; column += 4 * kLanes) {
    PIPPIN_UNROLL for (int i = 0; i < 4; ++i) totals[i] =
        combine(totals[i], load(row + column + i * kLanes));
  }
  PIPPIN_UNROLL for (Floats& total : totals) {
    const int64_t left = columns - column;
    if (left <= 0) break;
    total = combine(total, left >= kLanes ? load(row + column)
                                          : choose(hn::FirstN(kF32, left),
                                                   load_first(left, row + column), identity));
    column += kLanes;
  }
  return combine(combine(totals[0], totals[2]), combine(totals[1], totals[3]));
}

HWY_INLINE float sum_by_halves(Floats x) {
#if PIPPIN_NEON  // Its instruction adds neighbours.
  x = x + hn::Shuffle1032(x);
  return hn::GetLane(x + hn::Shuffle0321(x));
#else
  return sum_of(x);
#endif
}

void sum(const LoopArgs& given) {
  constexpr int64_t kPiece = sum_chains(kLanes) * kLongestChain;
  const LoopArgs args = given;
  const auto piece_sum = [](const float* from, int64_t count) {
    return sum_by_halves(fold(from, count, splat(0), [](Floats a, Floats b) { return a + b; }));
  };
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* from = row_of<const float>(args.in[0], row);
    int64_t left = args.columns;
    double total = 0;
    for (; left > kPiece; left -= kPiece, from += kPiece) total += piece_sum(from, kPiece);
    const float last = piece_sum(from, left);
    *row_of<float>(args.out, row) = args.columns > kPiece ? static_cast<float>(total + last) : last;
  }
}

template <bool kIsMax>
void extreme(const LoopArgs& given) {
  const LoopArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    const Floats lanes = fold(
        row_of<const float>(args.in[0], row), args.columns, splat(kIsMax ? -kInfinity : kInfinity),
        [](Floats a, Floats b) { return kIsMax ? maximum(a, b) : minimum(a, b); });
    const float best = extreme_lane<kIsMax>(lanes);
    *row_of<float>(args.out, row) =
        hn::AllFalse(kF32, hn::IsNaN(lanes)) ? best : __builtin_nanf("");
  }
}

}  // namespace

Loop reduce_loop(Reduction kind, DType dtype) {
  if (dtype != DType::f32) return nullptr;
  switch (kind) {
    case Reduction::sum: return sum;
    case Reduction::min: return extreme<false>;
    case Reduction::max: return extreme<true>;
    default: return nullptr;
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
