// Copies, and rows that are picked by index.

#include "import/arranging.h"
#include "import/ggml/blocks.h"
#include "import/ggml/op_reader.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/sources.h"
#include "ops/views.h"

namespace pippin::ggml {
namespace {

/// A source as a node of `type` would store it. Blocks that are already of that type keep their
/// bytes, since quantising them again might not.
Value stored_as(const OpReader& op, size_t index, const ElementType& type) {
  return op.source(index).type == &type ? op.stored(index) : encode(type, op.input(index));
}

/// Elements keep their order, and may change their type and their shape.
Value copy(const OpReader& op) {
  const Tensor& node = op.node;
  if (op.source(0).type == node.type) return reshape(op.stored(0), shape_of(node.layout().shape));
  return reshape(op.input(0), shape_of(node.shape()));
}

Value join(const OpReader& op) { return concat({op.stored(0), op.stored(1)}, 3 - op.integer(0)); }

Value repeat(const OpReader& op) {
  const Value x = op.stored(0);
  const Extents shape = op.node.layout().shape;
  std::vector<Dim> repeats;
  for (int axis = 0; axis < x.rank(); ++axis)
    repeats.push_back(floor_div(shape[axis], x.dim(axis)));
  return importer::tile(x, repeats);
}

Value fill(const OpReader& op) {
  return broadcast_to(scalar(op.graph, DType::f32, op.real(0)), shape_of(op.node.shape()));
}

/// Each matrix of `x` has its own list of rows, in `rows` [1, ·, ·, count].
Indices in_matrices(Value x, Value rows) { return in_batches(x, squeeze(rows, {0}), 2, 2); }

Value get_rows(const OpReader& op) {
  const auto pick = [&](Value x) {
    return gather_at(x, in_matrices(x, op.input(1)), Negative::refused);
  };
  return op.is_compressed(0) ? pick(op.input(0)) : decode(*op.source(0).type, pick(op.stored(0)));
}

/// Adds each row of a gradient to the row that it was picked from. ggml allows spare rows.
Value get_rows_back(const OpReader& op) {
  const Value rows = squeeze(op.input(1), {0, 1, 2});
  const Value gradient = narrow(squeeze(op.input(0), {0, 1}), 0, 0, rows.dim(0));
  const Value zeros = broadcast_to(scalar_like(gradient, 0), {op.node.ne[1], op.node.ne[0]});
  return unsqueeze(scatter_at(zeros, {rows}, gradient, Update::add, Negative::refused), {0, 1});
}

/// The sources are the new rows, their places and the destination. The lists of places repeat, if
/// there are more matrices than lists.
Value set_rows(const OpReader& op) {
  Extents all_rows = trailing(op.source(2).layout().shape, 2);
  all_rows[0] = element_count(leading(op.source(2).shape(), 3));
  op.prepare_update(2, all_rows);
  const Value whole = op.stored(2);
  const Value lists = op.input(1);
  const Value rows = importer::tile(
      lists, {1, floor_div(whole.dim(0), lists.dim(1)), floor_div(whole.dim(1), lists.dim(2)), 1});
  return scatter_at(whole, in_matrices(whole, rows), stored_as(op, 0, *op.node.type),
                    Update::replace, Negative::refused);
}

}  // namespace

void add_movement_ops(OpTable& table) {
  table.insert({
      {"CONCAT", join},
      {"CONT", copy},
      {"CPY", copy},
      {"DUP", copy},
      {"FILL", fill},
      {"GET_ROWS", get_rows},
      {"GET_ROWS_BACK", get_rows_back},
      {"REPEAT", repeat},
      {"SET_ROWS", set_rows},
  });
}

}  // namespace pippin::ggml
