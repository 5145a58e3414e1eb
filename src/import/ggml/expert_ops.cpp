// A mixture of experts: choosing the experts, and applying their weights.

#include "import/arranging.h"
#include "import/ggml/blocks.h"
#include "import/ggml/op_reader.h"
#include "ops/experts.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"

namespace pippin::ggml {
namespace {

/// [tokens, experts of each].
Value ids_of(const OpReader& op) { return squeeze(op.input(2), {0, 1}); }

/// The sources are the experts' matrices, the rows and the ids. A token's rows repeat, if it has
/// more ids than rows.
Value mul_mat_id(const OpReader& op) {
  Value ids = ids_of(op);
  Value x = squeeze(op.input(1), {0});
  if (x.dim(1) != 1) x = importer::tile(x, {1, floor_div(ids.dim(1), x.dim(1)), 1});

  // Matrices that are not weights are decoded and packed in each run, so those go first that no row
  // can need.
  const Tensor& experts = op.source(0);
  const int64_t rows = element_count(ids.shape()).value();
  Value matrices;
  if (experts.owner().weights || rows >= experts.ne[2]) {
    matrices = squeeze(op.factor(0), {0});
  } else {
    matrices = decode(*experts.type, gather_at(squeeze(op.stored(0), {0}), {reshape(ids, {rows})},
                                               Negative::refused));
    ids = reshape(iota(op.graph, rows), ids.shape());
  }
  return unsqueeze(expert_matmul(x, transpose(matrices), ids), {0});
}

Value add_id(const OpReader& op) {
  return op.input(0) + gather_at(squeeze(op.input(1), {0, 1}), {ids_of(op)}, Negative::refused);
}

Value sorted_places(const OpReader& op, Order order) {
  return argsort(op.input(0), 3, order, op.node.ne[0]);
}

Value arg_sort(const OpReader& op) {
  return sorted_places(op, op.integer(0) == 0 ? Order::ascending : Order::descending);
}

/// ggml promises no order among them.
Value top_k(const OpReader& op) { return sorted_places(op, Order::descending); }

Value sum_rows(const OpReader& op) {
  return reduce(Reduction::sum, op.input(0), {3}, KeepDims::yes);
}

}  // namespace

void add_expert_ops(OpTable& table) {
  table.insert({
      {"ADD_ID", add_id},
      {"ARGSORT", arg_sort},
      {"MUL_MAT_ID", mul_mat_id},
      {"SUM_ROWS", sum_rows},
      {"TOP_K", top_k},
  });
}

}  // namespace pippin::ggml
