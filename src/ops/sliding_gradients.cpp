// The gradients of convolution and pooling.

#include "ops/conv_transpose.h"
#include "ops/gradient.h"
#include "ops/to_peaks.h"
#include "ops/weight_gradient.h"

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

void backward(const Conv& op, const Backward& step) {
  if (step.wants(0)) step.add(0, input_gradient(op, step));
  if (step.wants(1))
    step.add(1, step.y.graph().add(WeightGradient{op, step.x(1).shape()}, {step.x(0), step.dy}));
}

/// An average has the gradient of its decomposition.
bool max_pool_rule(const Backward& step) {
  const auto* op = step.y.as<Pool>();
  if (!op || op->kind != Pool::Kind::max) return false;
  step.add(0, step.y.graph().add(ToPeaks{*op}, {step.x(), step.dy}));
  return true;
}

constexpr GradientRule kSlidingGradients[] = {rule_for<Conv, backward>, max_pool_rule};

}  // namespace

std::span<const GradientRule> sliding_gradients() { return kSlidingGradients; }

}  // namespace pippin
