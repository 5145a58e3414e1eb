#include "ops/experts.h"

#include "ir/typing.h"
#include "ops/dequantize.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"

namespace pippin {
namespace {

/// Gathers some experts' weights before they are widened or expanded, so that no others are.
class ExpertPicker {
 public:
  ExpertPicker(const Dim& experts, Value ids) : experts_(experts), ids_(ids) {}

  Value matrices(Value weights) const {
    if (const auto* op = weights.as<Transpose>(); op && op->order[0] == 0)
      return transpose(matrices(weights.operand(0)), {op->order.begin(), op->order.end()});
    return reshape(shares(weights), {ids_.dim(0), weights.dim(1), weights.dim(2)});
  }

 private:
  /// [ids, elements], where each expert has an equal run of the elements of `x`.
  Value shares(Value x) const {
    const Dim each = floor_div(element_count(x.shape()), experts_);
    if (x.as<Reshape>()) return shares(x.operand(0));
    if (is_widening(x)) return widen(shares(x.operand(0)));
    if (is_divisible(x)) return reshape(expanded_shares(Compressed::of(x)), {ids_.dim(0), each});
    return gather(reshape(x, {experts_, each}), ids_, 0);
  }

  bool is_shared_out(const Dim& size) const { return size.value() % experts_.value() == 0; }

  /// Whether `x` is compressed, and no byte, block or table has parts of two experts but not of
  /// all.
  bool is_divisible(Value x) const {
    if (!x.as<Dequantize>() || !experts_.is_constant() || !ids_.dim(0).is_constant()) return false;
    const Compressed tensor = Compressed::of(x);
    const auto fits = [&](const std::optional<Value>& part) {
      return !part || part->dim(0) == 1 || is_shared_out(part->dim(0));
    };
    const bool has_vectors = tensor.table && tensor.table->dim(-1) != 1;
    return element_count(tensor.shape) > 0 && x.rank() > 0 && !tensor.mask && !has_vectors &&
           is_shared_out(x.dim(0)) && fits(tensor.table) && fits(tensor.scale) &&
           element_count(tensor.shape) / experts_.value() * tensor.bits % 8 == 0;
  }

  Value expanded_shares(Compressed tensor) const {
    const auto picked = [&](const Dim& size) { return floor_div(size, experts_) * ids_.dim(0); };
    tensor.shape[0] = picked(tensor.shape[0]).value();
    tensor.codes = shares(tensor.codes);
    for (std::optional<Value>* part : {&tensor.table, &tensor.scale, &tensor.offset}) {
      if (!*part || !is_shared_out((*part)->dim(0))) continue;
      Shape shape = (*part)->shape();
      shape[0] = picked(shape[0]);
      *part = reshape(shares(**part), shape);
    }
    return dequantize(tensor);
  }

  Dim experts_;
  Value ids_;
};

/// Where each row goes, once the rows are sorted by their ids and each expert's begin a new tile of
/// `height` rows.
Value places_in_tiles(Value ids, const Dim& experts, Value height) {
  const Value is_own =
      cast(apply(Fn::equal, unsqueeze(ids, {1}), iota(ids.graph(), experts)), DType::i64);
  const Value tiles = (reduce(Reduction::sum, is_own, {0}, KeepDims::yes) + height - 1) / height;
  const Value next =
      cumsum(tiles, 1, {.exclusive = true}) * height + cumsum(is_own, 0, {.exclusive = true});
  return reduce(Reduction::sum, next * is_own, {1}, KeepDims::no);
}

Value among_zeros(const Shape& shape, Value places, Value x) {
  return scatter(broadcast_to(scalar_like(x, 0), shape), places, x, 0);
}

Shape with_last(Shape shape, const Dim& size) {
  shape.push_back(size);
  return shape;
}

}  // namespace

Type ExpertMatMul::infer(const Typing& in) const {
  in.require(in[0].rank() > 0 && in[1].rank() == 3, "expected rows and a list of matrices");
  in.require(in[0].dtype == in[1].dtype && (in[0].dtype == DType::f32 || in[0].dtype == DType::f64),
             "expected rows and matrices that are both f32 or both f64");
  in.require(in[2].dtype == DType::i32 || in[2].dtype == DType::i64, "the ids are not i32 or i64");
  in.require_equal(in[0].shape.back(), in[1].shape[1], "the inner sizes differ");
  in.require_broadcast(in[0].shape, with_last(in[2].shape, in[0].shape.back()));
  return {in[0].dtype, with_last(in[2].shape, in[1].shape[2])};
}

// One batched matmul, of tiles of rows that have the same expert. A tile is as high as an expert's
// fair share of the rows, and only each expert's last one has room to spare.
Value ExpertMatMul::decompose(std::span<const Value> in) const {
  const Dim experts = in[1].dim(0);
  const Dim depth = in[1].dim(1);
  const Dim columns = in[1].dim(2);
  const Dim count = element_count(in[2].shape());
  const Dim height = max(ceil_div(count, experts), 1);
  const Dim tiles = min(count, floor_div(count, height) + experts);

  const Value ids = flat_index({reshape(in[2], {count})}, {experts}, Negative::refused);
  const Value tile_height = dim_value(ids.graph(), height);
  const Value places = places_in_tiles(ids, experts, tile_height);
  const Value x = reshape(broadcast_to(in[0], with_last(in[2].shape(), depth)), {count, depth});
  const Value rows = among_zeros({tiles * height, depth}, places, x);
  const ExpertPicker picker(experts, among_zeros({tiles}, places / tile_height, ids));
  const Value products = matmul(reshape(rows, {tiles, height, depth}), picker.matrices(in[1]));
  return reshape(gather(reshape(products, {tiles * height, columns}), places, 0),
                 with_last(in[2].shape(), columns));
}

}  // namespace pippin
