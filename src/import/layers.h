#pragma once

// Reductions, norms, attention and sliding windows that both formats have.

#include "ops/reductions.h"
#include "ops/sliding.h"

namespace pippin::importer {

using AxisList = std::vector<int64_t>;

/// `first`, `first + 1`, ..., up to the last axis of `x`.
AxisList axes_from(int64_t first, Value x);

using Reducer = Value (*)(Value x, const AxisList& axes, KeepDims keep);

/// Also takes bools.
Value fold(Reduction kind, Value x, const AxisList& axes, KeepDims keep);
template <Reduction kind>
Value fold(Value x, const AxisList& axes, KeepDims keep) {
  return fold(kind, x, axes, keep);
}
Value sum_of_squares(Value x, const AxisList& axes, KeepDims keep);
Value l1_norm(Value x, const AxisList& axes, KeepDims keep);
/// `x` itself, with a gradient of 0 where it is 0. The slope of a norm's root is infinite there.
Value flat_at_zero(Value x);
Value l2_norm(Value x, const AxisList& axes, KeepDims keep);
Value log_sum(Value x, const AxisList& axes, KeepDims keep);
Value log_sum_exp(Value x, const AxisList& axes, KeepDims keep);

/// `values`, one for each channel of `x`, shaped to broadcast along its axis 1. Null stays null.
Value per_channel(Value values, Value x);

/// x · scale + bias. Either may be null.
Value scale_and_shift(Value x, Value scale, Value bias);

/// The statistics and the weights broadcast to `x`. `scale` and `bias` may be null.
Value batch_norm(Value x, Value mean, Value variance, Value scale, Value bias, double epsilon);

/// [batch, channels, ...] to [batch, groups, channels / groups, ...].
Value in_groups(Value x, int64_t groups);

/// x / (bias + alpha · m)^beta, where m is the mean of x² over `size` neighbouring channels. Of
/// those, `before` precede the element's own, and any beyond the ends count as zeros.
struct LocalResponse {
  int64_t size;
  int64_t before;
  double alpha;
  double beta;
  double bias;
};
Value local_response_norm(Value x, const LocalResponse& norm);

/// What an attention mask adds to the scores. One of bools is true where a key is attended to.
Value mask_as_bias(Value mask, DType dtype);

/// Queries and a scale that together divide the scores by the root of the queries' size.
std::pair<Value, double> with_default_scale(Value queries);

/// The number of axes of `x` after its batch and channels, of which there must be some.
size_t spatial_rank(Value x);
Shape spatial_sizes(Value x);

/// The spatial sizes of a convolution's weights, which must have the rank of `x`.
Shape window_of(Value weights, Value x);

enum class Padding : uint8_t {
  none,
  given,
  same_upper,  ///< Just enough for ceil(size / stride) windows, with any odd element at the end.
  same_lower,  ///< The same, with it at the start.
};

/// How `window` moves over `x`. `given` is complete, and its padding counts only if `padding` says.
Sliding padded(Sliding given, Padding padding, Value x, const Shape& window);
/// The same, over spatial axes of these sizes.
Sliding padded(Sliding given, Padding padding, const Shape& sizes, const Shape& window);

/// What becomes of a last window that would start beyond the input.
enum class LateWindow : bool { dropped, kept };

/// The overhang along one spatial axis that makes `op` round its number of windows up.
Dim ceil_mode_overhang(const Pool& op, Value x, size_t axis, LateWindow late);

/// The spatial sizes that a transposed convolution of `x` reaches, less the padding, plus `extra`.
Shape transposed_sizes(Value x, const Shape& window, const Sliding& sliding, const Extents& extra);

/// Where the first element of each window that is its peak lies. `places` numbers the elements of
/// `x` in increasing order, and may have a batch and channels of 1.
Value places_of_peaks(Value x, const Pool& op, Value peaks, Value places);

/// The p-th root of the sum of xᵖ over each window. The sum is that of the average `op`, times the
/// size of the window.
Value power_pool(Value x, const Pool& op, double p);

}  // namespace pippin::importer
