#include "ops/norms.h"

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"
#include "ops/views.h"

namespace pippin {
namespace {

Type norm_type(const Typing& in, const Axes& axes) {
  in.require_axes(axes);
  return {in.float_dtype(), in[0].shape};
}

Value mean_over(Value x, const Axes& axes) {
  return mean(x, {axes.begin(), axes.end()}, KeepDims::yes);
}

}  // namespace

Type Softmax::infer(const Typing& in) const { return norm_type(in, {axis}); }
Type RmsNorm::infer(const Typing& in) const { return norm_type(in, axes); }
Type LayerNorm::infer(const Typing& in) const { return norm_type(in, axes); }

Value Softmax::decompose(std::span<const Value> in) const {
  const Value powers = exp(in[0] - reduce(Reduction::max, in[0], {axis}, KeepDims::yes));
  return powers * (scalar_like(powers, 1) / reduce(Reduction::sum, powers, {axis}, KeepDims::yes));
}

Value RmsNorm::decompose(std::span<const Value> in) const {
  const Value x = in[0];
  return x * rsqrt(mean_over(x * x, axes) + epsilon);
}

Value LayerNorm::decompose(std::span<const Value> in) const {
  // The second mean takes out the rounding error of the first, which matters when the values lie
  // close together and far from zero.
  const Value roughly = in[0] - mean_over(in[0], axes);
  const Value centred = roughly - mean_over(roughly, axes);
  return centred.graph().add(RmsNorm{axes, epsilon}, {centred});
}

Value softmax(Value x, int64_t axis) { return x.graph().add(Softmax{x.axis(axis)}, {x}); }

Value rms_norm(Value x, const std::vector<int64_t>& axes, double epsilon) {
  return x.graph().add(RmsNorm{sorted_axes(x, axes), epsilon}, {x});
}

Value layer_norm(Value x, const std::vector<int64_t>& axes, double epsilon) {
  return x.graph().add(LayerNorm{sorted_axes(x, axes), epsilon}, {x});
}

}  // namespace pippin
