#include "devices/cpu/simd/extreme_lane.h"
#include "devices/cpu/simd/maths.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// Scales and biases a row, fills its last vector with -∞, and returns its largest score. A NaN
/// may be missed here, but it reaches the result through its own power.
template <class Bias>
HWY_INLINE float prepare_row(float* scores, int64_t columns, Floats scale, Bias bias) {
  Floats peak = splat(-kInfinity);
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) {
    const Floats score = mul_add(load(scores + column), scale, bias(column, kLanes));
    store(score, scores + column);
    peak = hn::Max(peak, score);
  }
  if (const int64_t left = columns - column; left > 0) {
    const Floats score =
        choose(hn::FirstN(kF32, left), mul_add(load(scores + column), scale, bias(column, left)),
               splat(-kInfinity));
    store(score, scores + column);
    peak = hn::Max(peak, score);
  }
  return extreme_lane<true>(peak);
}

HWY_INLINE float prepare_row(const SoftmaxArgs& args, int64_t row) {
  float* scores = args.scores + row * args.pitch;
  const float* bias = args.bias.data ? row_of<const float>(args.bias, row) : nullptr;
  if (bias && args.bias.step == 1) {
    return prepare_row(scores, args.columns, splat(args.scale), [&](int64_t column, int64_t count) {
      return count == kLanes ? load(bias + column) : load_first(count, bias + column);
    });
  }
  const Floats repeated = bias ? load_splat(bias) : splat(0);
  return prepare_row(scores, args.columns, splat(args.scale),
                     [&](int64_t, int64_t) { return repeated; });
}

/// Until a row has seen a finite score, its powers are all zero rather than NaN.
HWY_INLINE Floats shift_for(float peak) { return splat(peak == -kInfinity ? 0 : peak); }

}  // namespace

void softmax(const SoftmaxArgs& given) {
  const SoftmaxArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float peak = prepare_row(args, row);
    if (args.is_first) {
      args.peaks[row] = peak;
      args.totals[row] = 0;
    } else if (peak > args.peaks[row]) {
      const Floats shrink = exp_of_nonpositive(splat(args.peaks[row] - peak));
      float* result = args.results + row * args.result_pitch;
      for (int64_t i = 0; i < args.result_pitch; i += kLanes)
        store(load(result + i) * shrink, result + i);
      args.totals[row] *= hn::GetLane(shrink);
      args.peaks[row] = peak;
    }
  }
  for (int64_t row = 0; row < args.rows; ++row) {
    float* scores = args.scores + row * args.pitch;
    const Floats shift = shift_for(args.peaks[row]);
    Floats total = splat(0);
    for (int64_t column = 0; column < args.columns; column += kLanes) {
      const Floats power = exp_of_nonpositive(load(scores + column) - shift);
      store(power, scores + column);
      total = total + power;
    }
    args.totals[row] += sum_of(total);
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
