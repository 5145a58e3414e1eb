#include "ops/to_peaks.h"

#include "ir/typing.h"
#include "ops/gradient.h"
#include "ops/ops.h"

namespace pippin {
namespace {

/// Spatial axis `a` is pooled before those in front of it, so that the first peak along each is the
/// first in row-major order.
Value to_peaks(const Pool& op, int a, Value x, Value dy) {
  if (a < 0) return dy;
  const int axis = a + 2;
  const Windows slid{axis, op.window[a], op.sliding.strides[a], op.sliding.dilations[a]};
  const Value padded = pad(x, axis, op.sliding.before[a], op.sliding.after[a] + op.overhang_at(a),
                           scalar_like(x, identity(Reduction::max)));
  const Value windows = x.graph().add(slid, {padded});
  const Value peaks = reduce(Reduction::max, windows, {-1}, KeepDims::yes);
  const Value d_peaks = unsqueeze(to_peaks(op, a - 1, squeeze(peaks, {-1}), dy), {-1});

  const Value taps = cast(iota(x.graph(), slid.size), DType::i32);
  const Value is_lower = apply(Fn::less, windows, peaks);
  const Value first = reduce(Reduction::min, select(is_lower, scalar_like(taps, HUGE_VAL), taps),
                             {-1}, KeepDims::yes);
  const Value spread =
      overlap_add(only_where(is_equal(taps, first), d_peaks), slid, padded.dim(axis));
  return narrow(spread, axis, op.sliding.before[a], x.dim(axis));
}

}  // namespace

Type ToPeaks::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "the gradient does not fit the windows";
  in.require(pool.kind == Pool::Kind::max, "only max pooling has peaks");
  const Type pooled = pool.infer(in);
  in.require(in[1].rank() == pooled.rank(), kMismatch);
  for (int a = 0; a < pooled.rank(); ++a)
    in.require_equal(in[1].shape[a], pooled.shape[a], kMismatch);
  return {in.float_dtype(), in[0].shape};
}

Value ToPeaks::decompose(std::span<const Value> in) const {
  return to_peaks(pool, in[0].rank() - 3, in[0], in[1]);
}

}  // namespace pippin
