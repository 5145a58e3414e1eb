// Products, norms and sliding windows. ggml lists a window's numbers with the innermost axis first.

#include <cfloat>

#include "import/activations.h"
#include "import/ggml/op_reader.h"
#include "ops/ops.h"

namespace pippin::ggml {
namespace {

/// b aᵀ. Each matrix of `a` serves a run of neighbouring matrices of `b`.
Value mul_mat(const OpReader& op) {
  const Value a = op.input(0);
  const Value b = op.input(1);
  if (a.dim(0) == 1 && a.dim(1) == 1) return matmul(b, transpose(squeeze(a, {0, 1})));
  const Value runs = reshape(b, {a.dim(0), floor_div(b.dim(0), a.dim(0)), a.dim(1),
                                 floor_div(b.dim(1), a.dim(1)), b.dim(2), b.dim(3)});
  return reshape(matmul(runs, transpose(unsqueeze(a, {1, 3}))), shape_of(op.node.shape()));
}

Value norm(const OpReader& op) { return layer_norm(op.input(0), {3}, op.real(0)); }
Value root_mean_square_norm(const OpReader& op) { return rms_norm(op.input(0), {3}, op.real(0)); }

/// The `index`th list of `rank` parameters from `first` on, with the outermost axis first.
Extents listed(const OpReader& op, size_t first, size_t rank, size_t index) {
  Extents values;
  for (size_t axis = rank; axis-- > 0;) values.push_back(op.integer(first + index * rank + axis));
  return values;
}

/// The parameters are the kind, and then lists of the window, the strides and the padding.
Value pooled(const OpReader& op, Value x, Pool::Kind average) {
  const bool is_max = op.integer(0) == 0;
  check(is_max || op.integer(0) == 1, "no pooling of kind {}", op.integer(0));
  const size_t rank = x.rank() - 2;
  const Shape padding = shape_of(listed(op, 1, rank, 2));
  const Sliding sliding{listed(op, 1, rank, 1), Extents::filled(rank, 1), padding, padding};
  const Value y = pool(x, {is_max ? Pool::Kind::max : average, listed(op, 1, rank, 0), sliding});
  // A window of nothing but padding gives the lowest finite number.
  return is_max ? maximum(y, scalar_like(y, -FLT_MAX)) : y;
}

Value pool_2d(const OpReader& op) { return pooled(op, op.input(0), Pool::Kind::padded_average); }

/// Unlike `pool_2d`, it leaves the padding out of an average, which is zero if that is all there
/// is.
Value pool_1d(const OpReader& op) {
  const Value x = op.input(0);
  Value y = pooled(op, reshape(x, {x.dim(0) * x.dim(1), x.dim(2), x.dim(3)}), Pool::Kind::average);
  const int64_t window = op.integer(1);
  const int64_t padding = op.integer(3);
  if (op.integer(0) != 0 && padding >= window) {
    const Value start = iota(op.graph, y.dim(2)) * op.integer(2) - padding;
    const Value meets_input = apply(Fn::logical_and, importer::is_above(start, -window),
                                    importer::is_below(start, op.source(0).ne[0]));
    y = select(meets_input, y, scalar_like(y, 0));
  }
  return reshape(y, shape_of(op.node.shape()));
}

/// From [batch, channels, places...] to [batch, places..., channels, window...], in the node's
/// shape. The parameters are lists of the strides, the padding and the dilations, each with room
/// for `listed_rank` axes. Of the first source, only the shape matters.
Value columns(const OpReader& op, Value x, size_t listed_rank) {
  const int rank = x.rank() - 2;
  std::vector<int64_t> order = {0};
  for (int axis = 2; axis < 2 + rank; ++axis) {
    const int64_t padding = op.integer(listed_rank + rank + 1 - axis);
    x = pad(x, axis, padding, padding, scalar_like(x, 0));
    order.push_back(axis);
  }
  order.push_back(1);
  for (int axis = 2; axis < 2 + rank; ++axis) {
    const int own = rank + 1 - axis;
    const Windows windows{axis, op.source(0).ne[own], op.integer(own),
                          op.integer(2 * listed_rank + own)};
    x = op.graph.add(windows, {x});
    order.push_back(axis + rank);
  }
  return reshape(transpose(x, order), shape_of(op.node.shape()));
}

/// An image is cast before its windows make it larger.
Value image_of(const OpReader& op) {
  const ElementType& type = *op.node.type;
  return type.has_blocks() ? op.input(1) : cast(op.input(1), type.stored);
}

Value im2col(const OpReader& op) {
  const bool is_2d = op.integer(6) == 1;
  return columns(op, is_2d ? image_of(op) : squeeze(image_of(op), {0}), 2);
}

/// The batch and the channels share an axis. What is left over of it is ignored.
Value im2col_3d(const OpReader& op) {
  const Value x = image_of(op);
  const int64_t channels = op.integer(9);
  const Dim batch = floor_div(x.dim(0), channels);
  const Value whole = narrow(x, 0, 0, batch * channels);
  return columns(op, reshape(whole, {batch, channels, x.dim(1), x.dim(2), x.dim(3)}), 3);
}

}  // namespace

void add_layer_ops(OpTable& table) {
  table.insert({
      {"IM2COL", im2col},
      {"IM2COL_3D", im2col_3d},
      {"MUL_MAT", mul_mat},
      {"NORM", norm},
      {"POOL_1D", pool_1d},
      {"POOL_2D", pool_2d},
      {"RMS_NORM", root_mean_square_norm},
  });
}

}  // namespace pippin::ggml
