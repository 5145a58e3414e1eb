#include "ops/channel_norm.h"

#include <numeric>

#include "ir/typing.h"
#include "ops/axes.h"
#include "ops/elementwise.h"
#include "ops/moments.h"
#include "ops/norms.h"

namespace pippin {

Type ChannelNorm::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "expected one value for each channel";
  in.require(in[0].rank() >= 2, "expected a batch and channels");
  const Dim& channels = in[0].shape[1];
  in.require_equal(floor_div(channels, groups) * groups, channels,
                   "the groups do not divide the channels");
  for (size_t operand = 1; operand < in.size(); ++operand) {
    in.require(in[operand].rank() == 1, kMismatch);
    in.require_equal(in[operand].shape[0], channels, kMismatch);
  }
  return {in.float_dtype(), in[0].shape};
}

Value ChannelNorm::decompose(std::span<const Value> in) const {
  const Value x = in[0];
  const auto by_layer_norm = [&] {
    Shape shape = x.shape();
    if (groups != shape[1] || x.rank() == 2) {
      shape[1] = floor_div(shape[1], groups);
      shape.insert(shape.begin() + 1, groups);
    }
    std::vector<int64_t> axes(shape.size() - 2);
    std::iota(axes.begin(), axes.end(), 2);
    return reshape(layer_norm(reshape(x, shape), axes, epsilon), x.shape());
  };
  Value y = spans_batch ? standardised(x, moments(x)) : by_layer_norm();
  Shape spread{x.dim(1)};
  spread.resize(x.rank() - 1, 1);
  if (in.size() > 1) y = y * reshape(in[1], spread);
  return in.size() > 2 ? y + reshape(in[2], spread) : y;
}

Value ChannelNorm::planes(Value x) const {
  return spans_batch ? unsqueeze(move_axis(x, 1, 0), {0}) : x;
}

Value ChannelNorm::moments(Value x) const {
  return x.graph().add(Moments{groups, epsilon}, {planes(x)});
}

Value channel_norm(const ChannelNorm& op, Value x, Value weight, Value bias) {
  if (bias && !weight) weight = broadcast_to(scalar_like(x, 1), {x.dim(1)});
  std::vector<Value> operands{x};
  for (const Value values : {weight, bias}) {
    if (values) operands.push_back(reshape(values, {x.dim(1)}));
  }
  return x.graph().add(op, std::move(operands));
}

}  // namespace pippin
