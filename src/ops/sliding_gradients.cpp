// The gradients of convolution and pooling.

#include "ops/axes.h"
#include "ops/conv_transpose.h"
#include "ops/gradient.h"
#include "ops/ops.h"
#include "ops/to_peaks.h"

namespace pippin {
namespace {

Shape spatial_shape(Value x) { return {x.shape().begin() + 2, x.shape().end()}; }

Value input_gradient(Conv op, const Backward& step) {
  Shape weights = step.x(1).shape();
  for (Shape* sizes : {&weights, &op.sliding.before}) {
    for (Dim& size : *sizes) size = step.fixed(size);
  }
  return conv_transpose(step.dy, reshape(step.x(1), weights), {}, op, spatial_shape(step.x(0)));
}

/// A convolution of the input, whose window is the whole of `dy` and whose channels are the batch.
/// The input's own channels become one more spatial axis, so that all of the weights for an output
/// channel are the pixels of one image: to a device, the rows of one large product.
Value weight_gradient(const Conv& op, Value x, const Shape& weights, Value dy) {
  const Sliding& forward = op.sliding;
  const int axes = x.rank() - 2;
  Shape grouped = x.shape();
  grouped[1] = weights[1];
  grouped.insert(grouped.begin() + 1, op.groups);
  // It is padded as [channels, spatial axes..., groups, batch], to lie in memory as a conv likes.
  Value image = move_axis(move_axis(reshape(x, grouped), 1, -1), 0, -1);

  Sliding sliding{{1}, {1}, Shape(axes + 1), Shape(axes + 1)};
  for (int a = 0; a < axes; ++a) {
    const Dim reach = (dy.dim(a + 2) - 1) * forward.strides[a] + forward.extent(a, weights[a + 2]);
    image = pad(image, a + 1, forward.before[a], forward.after[a], scalar_like(x, 0));
    image = narrow(image, a + 1, 0, reach);
    sliding.strides.push_back(forward.dilations[a]);
    sliding.dilations.push_back(forward.strides[a]);
  }
  Shape merged{1};
  merged.insert(merged.end(), image.shape().begin(), image.shape().end() - 2);
  merged.push_back(x.dim(0) * op.groups);
  image = move_axis(reshape(image, merged), -1, 1);
  return reshape(conv(image, unsqueeze(move_axis(dy, 0, 1), {2}), {sliding, op.groups}), weights);
}

void backward(const Conv& op, const Backward& step) {
  if (step.wants(0)) step.add(0, input_gradient(op, step));
  if (step.wants(1)) step.add(1, weight_gradient(op, step.x(0), step.x(1).shape(), step.dy));
}

/// An average has the gradient of its decomposition.
bool max_pool_rule(const Backward& step) {
  const auto* op = step.y.as<Pool>();
  if (!op || op->kind != Pool::Kind::max) return false;
  step.add(0, step.y.graph().add(ToPeaks{*op}, {step.x(), step.dy}));
  return true;
}

constexpr GradientRule kRules[] = {rule_for<Conv, backward>, max_pool_rule};

}  // namespace

std::span<const GradientRule> sliding_gradients() { return kRules; }

}  // namespace pippin
