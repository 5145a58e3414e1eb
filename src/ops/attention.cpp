#include "ops/attention.h"

#include <cmath>

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/norms.h"
#include "ops/reductions.h"
#include "ops/views.h"

namespace pippin {

Type Attention::infer(const Typing& in) const {
  const Shape& q = in[0].shape;
  const Shape& k = in[1].shape;
  const Shape& v = in[2].shape;
  in.require(q.size() >= 2 && k.size() >= 2 && v.size() >= 2, "expected matrices");
  const Dim& keys = k[k.size() - 2];
  in.require_equal(q.back(), k.back(), "queries and keys differ in size");
  in.require_equal(keys, v[v.size() - 2], "there are not as many values as keys");

  Shape shape = in.broadcast(in.broadcast(batch_axes(q), batch_axes(k)), batch_axes(v));
  const bool has_bias = in.size() == 4;
  if (has_bias && in[3].rank() > 2) shape = in.broadcast(shape, batch_axes(in[3].shape));
  shape.insert(shape.end(), {q[q.size() - 2], keys});
  if (has_bias) in.require_broadcast(in[3].shape, shape);
  shape.back() = v.back();
  // A device that can read a cache in f16 may take the widening of keys and values away.
  const bool is_narrow = in[0].dtype == DType::f32 && in[1].dtype == DType::f16 &&
                         in[2].dtype == DType::f16 && (!has_bias || in[3].dtype == DType::f32);
  return {is_narrow ? DType::f32 : in.float_dtype(), shape};
}

Value Attention::weights(Value scores) const {
  const Value shares = softmax(scores, -1);
  if (zeros == Zeros::none) return shares;
  const Value zero = scalar_like(shares, 0);
  if (zeros == Zeros::nans) return select(apply(Fn::equal, shares, shares), shares, zero);
  const Value peak = reduce(Reduction::max, scores, {-1}, KeepDims::yes);
  return select(apply(Fn::equal, peak, scalar_like(peak, -HUGE_VAL)), zero, shares);
}

Value Attention::decompose(std::span<const Value> in) const {
  const Value scores = matmul(in[0], transpose(widen(in[1]))) * scale;
  return matmul(weights(in.size() == 4 ? scores + in[3] : scores), widen(in[2]));
}

Type Rope::infer(const Typing& in) const {
  in.require(in[0].rank() > 0 && width > 0 && width % 2 == 0, "the width must be even");
  Shape rotated = in[0].shape;
  in.require_at_most(width, rotated.back(), "the rows are too short");
  rotated.back() = width;
  in.require_broadcast(in[1].shape, rotated);
  in.require_broadcast(in[2].shape, rotated);
  return {in.float_dtype(), in[0].shape};
}

Value Rope::decompose(std::span<const Value> in) const {
  const Value x = in[0];
  const Value a = narrow(x, -1, 0, width / 2);
  const Value b = narrow(x, -1, width / 2, width / 2);
  const Value rotated = narrow(x, -1, 0, width) * in[1] + concat({-b, a}, -1) * in[2];
  if (x.dim(-1) == width) return rotated;
  return concat({rotated, narrow(x, -1, width, x.dim(-1) - width)}, -1);
}

Value attention(Value q, Value k, Value v, Value bias, double scale) {
  std::vector<Value> operands{q, k, v};
  if (bias) operands.push_back(bias);
  return q.graph().add(Attention{scale}, std::move(operands));
}

Value rope(Value x, Value cos, Value sin, int64_t width) {
  return x.graph().add(Rope{width}, {x, cos, sin});
}

}  // namespace pippin
