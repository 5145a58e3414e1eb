// Products, norms and sliding windows. ggml lists a window's numbers with the innermost axis first.

#include <cfloat>

#include "import/activations.h"
#include "import/ggml/op_reader.h"
#include "ops/ops.h"

namespace pippin::ggml {
namespace {

/// x w. Each matrix of `w` serves a run of neighbouring matrices of `x`.
Value product(Value x, Value w) {
  if (w.dim(0) == 1 && w.dim(1) == 1) return matmul(x, squeeze(w, {0, 1}));
  const Value runs = reshape(x, {w.dim(0), floor_div(x.dim(0), w.dim(0)), w.dim(1),
                                 floor_div(x.dim(1), w.dim(1)), x.dim(2), x.dim(3)});
  return reshape(matmul(runs, unsqueeze(w, {1, 3})), {x.dim(0), x.dim(1), x.dim(2), w.dim(3)});
}

Value mul_mat(const OpReader& op) { return product(op.input(1), transpose(op.factor(0))); }
Value out_prod(const OpReader& op) { return product(transpose(op.input(1)), op.input(0)); }

Value norm(const OpReader& op) { return layer_norm(op.input(0), {3}, op.real(0)); }
Value root_mean_square_norm(const OpReader& op) { return rms_norm(op.input(0), {3}, op.real(0)); }

/// The `index`th list of `rank` parameters from `first` on, with the outermost axis first.
Extents read_extents(const OpReader& op, size_t first, size_t rank, size_t index) {
  Extents values;
  for (size_t axis = rank; axis-- > 0;) values.push_back(op.integer(first + index * rank + axis));
  return values;
}

/// ggml rounds a count of places towards zero, so a window that is a little too large still has
/// one.
Dim padding_after(const Dim& length, const Dim& extent, const Dim& padding) {
  return max(padding, extent - length - padding);
}

/// The parameters are lists of the strides, the padding and the dilations.
Value convolved(const OpReader& op, Value x, Value weights) {
  const size_t rank = x.rank() - 2;
  const Shape padding = shape_of(read_extents(op, 0, rank, 1));
  Sliding sliding{read_extents(op, 0, rank, 0), read_extents(op, 0, rank, 2), padding};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim extent = sliding.extent(axis, weights.shape()[axis + 2]);
    sliding.after.push_back(padding_after(x.shape()[axis + 2], extent, padding[axis]));
  }
  return reshape(conv(x, weights, {sliding}), shape_of(op.node.shape()));
}

/// In three dimensions, the channels share the outermost axis. What is left over of it is ignored.
Value with_channels(Value x, int64_t channels) {
  const Dim outer = floor_div(x.dim(0), channels);
  return reshape(narrow(x, 0, 0, outer * channels),
                 {outer, channels, x.dim(1), x.dim(2), x.dim(3)});
}

Value conv_2d(const OpReader& op) { return convolved(op, op.input(1), op.input(0)); }

Value conv_3d(const OpReader& op) {
  const int64_t channels = op.integer(9);
  return convolved(op, with_channels(op.input(1), channels), with_channels(op.input(0), channels));
}

/// The parameters are the kind, and then lists of the window, the strides and the padding.
Value pooled(const OpReader& op, Value x, Pool::Kind average) {
  const bool is_max = op.integer(0) == 0;
  check(is_max || op.integer(0) == 1, "no pooling of kind {}", op.integer(0));
  const size_t rank = x.rank() - 2;
  const Shape padding = shape_of(read_extents(op, 1, rank, 2));
  const Sliding sliding{read_extents(op, 1, rank, 1), Extents::filled(rank, 1), padding, padding};
  const Value y =
      pool(x, {is_max ? Pool::Kind::max : average, read_extents(op, 1, rank, 0), sliding});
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
  std::vector<Windows> windows;
  std::vector<int64_t> order = {0};
  for (int axis = 2; axis < 2 + rank; ++axis) {
    const int own = rank + 1 - axis;
    const int64_t size = op.source(0).ne[own];
    const int64_t padding = op.integer(listed_rank + own);
    const int64_t dilation = op.integer(2 * listed_rank + own);
    const Dim after = padding_after(x.dim(axis), (size - 1) * dilation + 1, padding);
    x = pad(x, axis, padding, after, scalar_like(x, 0));
    windows.push_back({axis, size, op.integer(own), dilation});
    order.push_back(axis);
  }
  order.push_back(1);
  for (const Windows& each : windows) {
    x = op.graph.add(each, {x});
    order.push_back(each.axis + rank);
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

Value im2col_3d(const OpReader& op) {
  return columns(op, with_channels(image_of(op), op.integer(9)), 3);
}

}  // namespace

void add_layer_ops(OpTable& table) {
  table.insert({
      {"CONV_2D", conv_2d},
      {"CONV_3D", conv_3d},
      {"IM2COL", im2col},
      {"IM2COL_3D", im2col_3d},
      {"MUL_MAT", mul_mat},
      {"NORM", norm},
      {"OUT_PROD", out_prod},
      {"POOL_1D", pool_1d},
      {"POOL_2D", pool_2d},
      {"RMS_NORM", root_mean_square_norm},
  });
}

}  // namespace pippin::ggml
