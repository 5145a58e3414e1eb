#include "ops/attention_gradient.h"

#include "ir/typing.h"
#include "ops/gradient.h"
#include "ops/ops.h"

namespace pippin {

Type AttentionGradient::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "the operands do not fit one attention";
  const Shape& y = in[3].shape;
  in.require(in[0].rank() >= 2 && in[1].rank() >= 2 && in[2].rank() >= 2 && y.size() >= 2,
             "expected matrices");
  const Shape heads = batch_axes(y);
  const auto with_heads = [&](Shape shape, const Dim& rows, const Dim& columns) {
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const auto require_shape = [&](const Shape& found, const Shape& wanted) {
    in.require(found.size() == wanted.size(), kMismatch);
    for (size_t a = 0; a < found.size(); ++a) in.require_equal(found[a], wanted[a], kMismatch);
  };
  const auto require_matrices = [&](const Shape& found, const Dim& rows, const Dim& columns) {
    require_shape(with_heads(in.broadcast(heads, batch_axes(found)), found.end()[-2], found.back()),
                  with_heads(heads, rows, columns));
  };
  const Dim& queries = y.end()[-2];
  const Dim& keys = in[1].shape.end()[-2];
  const Dim& key_size = in[1].shape.back();
  require_matrices(in[0].shape, queries, key_size);
  require_matrices(in[1].shape, keys, key_size);
  require_matrices(in[2].shape, keys, y.back());
  require_shape(in[4].shape, y);
  if (in.size() == 6) in.require_broadcast(in[5].shape, with_heads(heads, queries, keys));

  Shape shape = with_heads(heads, max(queries, keys), max(key_size, y.back()));
  shape.insert(shape.begin(), 3);
  return {in.float_dtype(), shape};
}

std::vector<Value> AttentionGradient::spelled_out(std::span<const Value> in) const {
  const Value q = in[0];
  const Value k = in[1];
  const Value y = in[3];
  const Value dy = in[4];
  const Value scores = matmul(q, transpose(k)) * forward.scale;
  const Value weights = forward.weights(in.size() == 6 ? scores + in[5] : scores);

  const Value usual = reduce(Reduction::sum, dy * y, {-1}, KeepDims::yes);
  const Value d_scores = (matmul(dy, transpose(in[2])) - usual) * weights;
  return {matmul(d_scores, k) * forward.scale, matmul(transpose(d_scores), q) * forward.scale,
          matmul(transpose(weights), dy), d_scores};
}

Value AttentionGradient::decompose(std::span<const Value> in) const {
  std::vector<Value> parts = spelled_out(in);
  parts.resize(3);
  const Dim rows = max(in[3].dim(-2), in[1].dim(-2));
  const Dim columns = max(in[3].dim(-1), in[1].dim(-1));
  for (Value& part : parts) {
    const Value zero = scalar_like(part, 0);
    part = pad(part, -1, 0, columns - part.dim(-1), zero);
    part = unsqueeze(pad(part, -2, 0, rows - part.dim(-2), zero), {0});
  }
  return concat(parts, 0);
}

}  // namespace pippin
