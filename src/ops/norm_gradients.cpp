// The gradients of the norms. For y = (x - mean) · scale, that of x is
//
//   (dy - mean(dy) - y · mean(dy · y)) · scale
//
// Each rule finds the scale by the forward op's own nodes, which simplifying then merges.

#include "ops/channel_norm.h"
#include "ops/gradient.h"
#include "ops/moments.h"
#include "ops/norms.h"
#include "ops/reductions.h"

namespace pippin {
namespace {

Value averaged(Value x, const Axes& axes) {
  return mean(x, {axes.begin(), axes.end()}, KeepDims::yes);
}

/// It takes two passes over x and dy: one for their sums, and one for the result.
class ChannelGradients {
 public:
  ChannelGradients(const ChannelNorm& op, Value x, Value dy)
      : op_(op), x_(x), dy_(dy), moments_(op.moments(x)) {
    const Value planes = op.planes(x);
    const Value sums =
        x.graph().add(ChannelSums{}, {planes, op.planes(dy), moment(Moments::kMean)});
    pixels_ =
        cast(dim_value(x.graph(),
                       element_count(Shape(planes.shape().begin() + 2, planes.shape().end()))),
             x.dtype());
    of_bias = row_of(sums, 0);
    const Value centred = row_of(sums, 1) - moment(Moments::kResidue) * of_bias;
    of_weight = except_where(is_zero(pixels_), centred * moment(Moments::kScale));
  }

  /// `weight` may be null.
  Value of_input(Value weight) const {
    const auto weighted = [&](Value values) { return weight ? values * weight : values; };
    const Value scale = moment(Moments::kScale);
    const Value slope = over_group(weighted(of_weight)) * scale * scale;
    const Value shift = moment(Moments::kResidue) * slope - over_group(weighted(of_bias)) * scale;
    const auto spread = [&](Value values) { return for_each_pixel(values, x_); };
    // As a difference, it would be merged with the forward one, which would then be kept.
    const Value own = (x_ + spread(-moment(Moments::kMean))) * spread(slope);
    return dy_ * spread(weighted(scale)) - own + spread(shift);
  }

  // Each is [batch, channels].
  Value of_weight;
  Value of_bias;

 private:
  Value moment(Moments::Row row) const { return row_of(moments_, row); }

  /// From each channel's sum, the mean of its group.
  Value over_group(Value sums) const {
    const Dim members = floor_div(x_.dim(1), op_.groups);
    if (op_.groups == x_.dim(1)) return sums / pixels_;
    const Value grouped = reshape(sums, {sums.dim(0), op_.groups, members});
    return reshape(broadcast_to(averaged(grouped, {2}), grouped.shape()), sums.shape()) / pixels_;
  }

  ChannelNorm op_;
  Value x_;
  Value dy_;
  Value moments_;
  Value pixels_;
};

void backward(const ChannelNorm& op, const Backward& step) {
  const ChannelGradients gradients(op, step.x(), step.dy);
  step.add(0, gradients.of_input(step.y->operands.size() > 1 ? step.x(1) : Value()));
  step.add(1, gradients.of_weight);
  step.add(2, gradients.of_bias);
}

/// It reads y, which a weight's gradient needs too, so of x only the scale is kept.
Value rms_gradient(Value x, Value y, Value dy, const Axes& axes, double epsilon) {
  return (dy - y * averaged(dy * y, axes)) * rsqrt(averaged(x * x, axes) + epsilon);
}

void backward(const RmsNorm& op, const Backward& step) {
  step.add(0, rms_gradient(step.x(), step.y, step.dy, op.axes, op.epsilon));
}

/// Models spell a group norm as a layer norm of each group's channels and pixels.
void backward(const LayerNorm& op, const Backward& step) {
  const Value x = step.x();
  if (std::ssize(op.axes) == x.rank() - 2 && !op.axes.empty() && op.axes[0] == 2) {
    if (const Value image = ungrouped(x); x.rank() > 3 || image.dim(1) != x.dim(1)) {
      const ChannelGradients gradients({x.dim(1), op.epsilon}, image,
                                       reshape(step.dy, image.shape()));
      return step.add(0, reshape(gradients.of_input({}), x.shape()));
    }
  }
  const auto centred = [&](Value values) { return values - averaged(values, op.axes); };
  step.add(0, rms_gradient(centred(centred(x)), step.y, centred(step.dy), op.axes, op.epsilon));
}

constexpr GradientRule kNormGradients[] = {
    rule_for<ChannelNorm, backward>, rule_for<RmsNorm, backward>, rule_for<LayerNorm, backward>};

}  // namespace

std::span<const GradientRule> norm_gradients() { return kNormGradients; }

}  // namespace pippin
