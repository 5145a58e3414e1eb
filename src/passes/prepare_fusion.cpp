#include <algorithm>

#include "ops/dequantize.h"
#include "ops/integer_products.h"
#include "ops/ops.h"
#include "passes/passes.h"
#include "passes/probes.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

/// Each node's users, with a null one for each output that it is.
std::vector<std::vector<Value>> uses_of(const Graph& graph) {
  std::vector<std::vector<Value>> uses = users_of(graph);
  for (const Output& output : graph.outputs()) uses[output.value->id].emplace_back();
  return uses;
}

/// Whether it sums a product over a batch, as for the gradient of a scale, and is alone in reading
/// that product. With the views on its factors, the product is never stored.
bool sums_own_product(Value value, const std::vector<std::vector<Value>>& uses) {
  const auto* op = value.as<Reduce>();
  if (!op || op->axes != all_axes(op->axes.size())) return false;
  const Value x = value.operand(0);
  return is_applied(Fn::mul, x) && uses[x->id].size() == 1 && x.operand(0) != x.operand(1) &&
         x.operand(0).shape() == x.shape() && x.operand(1).shape() == x.shape();
}

/// Views the reduced axes as one last axis.
Value reduce_along_rows(Value value, bool views_factors) {
  const auto* op = value.as<Reduce>();
  if (!op || op->axes == Axes{value.rank() - 1}) return value;
  const Value x = value.operand(0);
  std::vector<int64_t> order;
  Shape rows;
  for (const int axis : all_axes(x.rank())) {
    if (std::binary_search(op->axes.begin(), op->axes.end(), axis)) continue;
    order.push_back(axis);
    rows.push_back(x.shape()[axis]);
  }
  order.insert(order.end(), op->axes.begin(), op->axes.end());
  rows.push_back(element_count(permuted(x.shape(), op->axes)));
  const auto in_rows = [&](Value whole) { return reshape(transpose(whole, order), rows); };
  const Value terms = views_factors ? in_rows(x.operand(0)) * in_rows(x.operand(1)) : in_rows(x);
  const Value reduced = reduce(op->kind, terms, {-1}, KeepDims::yes);
  return reshape(reduced, value.shape());
}

/// Whether `value` is a row reduction, or a little arithmetic on one.
bool is_row_statistic(Value value, int depth = 0) {
  constexpr int kMaxDepth = 6;
  if (value.rank() == 0 || value.dim(-1) != 1) return false;
  const auto leads_on = [&](Value operand) { return is_row_statistic(operand, depth + 1); };
  return value.as<Reduce>() || (depth < kMaxDepth && value->op.flags().elementwise &&
                                std::ranges::any_of(value->operands, leads_on));
}

Value reshape_directly(Value x, const Shape& shape) {
  return reshape(x.as<Reshape>() ? x.operand(0) : x, shape);
}

/// Drops a reduced axis only after the arithmetic that follows, which can then join the reduction.
Value delay_squeeze(Value value) {
  if (value.as<Reshape>())
    return value.operand(0).as<Reshape>() ? reshape_directly(value.operand(0), value.shape())
                                          : Value();
  if (!value->op.flags().elementwise) return {};
  const auto squeezed = std::ranges::find_if(value->operands, [&](Value operand) {
    return operand.as<Reshape>() && operand.shape() == value.shape() &&
           is_row_statistic(operand.operand(0));
  });
  if (squeezed == value->operands.end()) return {};
  std::vector<Value> operands = value->operands;
  for (Value& operand : operands) {
    if (operand.rank() > 0)
      operand =
          reshape_directly(broadcast_to(operand, value.shape()), squeezed->operand(0).shape());
  }
  return reshape(value.graph().add(value->op, std::move(operands)), value.shape());
}

/// Turns the two halves of one matmul's result into two matmuls, each on half of the weights. The
/// pair can then share an epilogue, in which a gate's halves meet without being stored.
class GateSplitter {
 public:
  explicit GateSplitter(const Graph& graph) : uses_(uses_of(graph)) {}

  Value operator()(Value source, Graph& graph, std::vector<Value> operands) const {
    if (!is_half(source) || !comes_from_matmul(source.operand(0))) {
      return carry_probes(source, graph.add(source->op, std::move(operands)));
    }
    return carry_probes(source, part_of(source.operand(0), operands[0], *source.as<Slice>()));
  }

 private:
  static constexpr int kMaxChain = 8;

  static bool is_columns(Value value) {
    const auto* op = value.as<Slice>();
    return op && op->axis == value.rank() - 1 && op->size * 2 == value.operand(0).dim(-1);
  }

  bool is_half(Value value) const {
    if (!is_columns(value)) return false;
    const std::vector<Value>& halves = uses_[value.operand(0)->id];
    return halves.size() == 2 && is_columns(halves[0]) && is_columns(halves[1]);
  }

  /// Whether `value` is a matmul, or follows from one by elementwise ops that nothing else uses.
  bool comes_from_matmul(Value value, int depth = 0) const {
    if (value.as<MatMul>()) return true;
    return depth < kMaxChain && value->op.flags().elementwise &&
           std::any_of(
               value->operands.begin(), value->operands.end(),
               [&](Value operand) {
                 return is_link(value, operand) && comes_from_matmul(operand, depth + 1);
               });
  }

  bool is_link(Value user, Value operand) const {
    return uses_[operand->id].size() == 1 && operand.shape() == user.shape();
  }

  static Value columns_of(Value x, Slice slice) {
    if (x.rank() == 0 || x.dim(-1) == 1) return x;
    if (is_widening(x)) return widen(columns_of(x.operand(0), slice));
    Shape shape = x.shape();
    shape.back() = slice.size * 2;
    slice.axis = x.rank() - 1;
    return x.graph().add(slice, {broadcast_to(x, shape)});
  }

  /// Computes part of `copy`, the new graph's copy of `source`.
  Value part_of(Value source, Value copy, const Slice& slice) const {
    std::vector<Value> operands = copy->operands;
    for (size_t i = source.as<MatMul>() ? 1 : 0; i < operands.size(); ++i) {
      const Value operand = source.operand(i);
      const bool continues =
          !source.as<MatMul>() && is_link(source, operand) && comes_from_matmul(operand);
      operands[i] =
          continues ? part_of(operand, operands[i], slice) : columns_of(operands[i], slice);
    }
    copy.graph().set_origins(without_probes(source->origins));
    return copy.graph().add(copy->op, std::move(operands));
  }

  std::vector<std::vector<Value>> uses_;
};

/// Turns a slice of a compressed table's rows into a gather, which expands only those. Products and
/// gathers read through a slice as it is.
class RowPicker {
 public:
  explicit RowPicker(const Graph& graph) : is_read_through_(graph.size()) {
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      const bool passes_on = (*node)->op.is_view() || node->as<Cast>() || node->as<Mark>();
      if (node->as<MatMul>() || node->as<Conv>()) {
        is_read_through_[node->operand(1)->id] = true;
      } else if (node->as<Gather>() || (passes_on && is_read_through_[(*node)->id])) {
        is_read_through_[node->operand(0)->id] = true;
      }
    }
  }

  Value operator()(Value source, Graph& graph, std::vector<Value> operands) const {
    const auto* slice = source.as<Slice>();
    if (!slice || slice->axis != 0 || source.rank() == 1 || !operands[0].as<Dequantize>() ||
        is_read_through_[source->id])
      return carry_probes(source, graph.add(source->op, std::move(operands)));
    const Value steps = iota(graph, slice->size) * dim_value(graph, slice->step);
    return gather(operands[0], steps + dim_value(graph, slice->start), 0);
  }

 private:
  std::vector<bool> is_read_through_;  // By node.
};

/// Moves the views that stand between two elementwise ops up to the operands of the first, which
/// leaves the two adjacent: `exp(x + y).T * z` becomes `exp(x.T + y.T) * z`.
class ViewHoister {
 public:
  explicit ViewHoister(const Graph& graph) : views_(graph.size()) {
    const std::vector<std::vector<Value>> uses = uses_of(graph);
    const std::vector<bool> can_take = nodes_that_can_take_views(graph);
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      const std::vector<Value>& users = uses[(*node)->id];
      if (!can_take[(*node)->id] || users.empty()) continue;
      const std::vector<Value> wanted = wanted_by(users[0], uses);
      const auto agrees = [&](Value user) { return wanted_by(user, uses) == wanted; };
      if (!wanted.empty() && wanted.size() <= kMaxViews &&
          wanted[0].operand(0).shape() == node->shape() &&
          std::all_of(users.begin(), users.end(), agrees)) {
        views_[(*node)->id] = wanted;
      }
    }
  }

  bool has_work() const { return !std::ranges::all_of(views_, std::ranges::empty); }

  Value operator()(Value source, Graph& graph, std::vector<Value> operands) const {
    const Value copy = build(source, graph, std::move(operands));
    return views_[source->id].empty() ? carry_probes(source, copy) : copy;
  }

 private:
  static constexpr size_t kMaxViews = 8;

  Value build(Value source, Graph& graph, std::vector<Value> operands) const {
    const std::vector<Value>& views = views_[source->id];
    if (source->op.is_view()) {
      if (!views_[source.operand(0)->id].empty()) return operands[0];
      return viewed(graph.add(source->op, std::move(operands)), views);
    }
    if (views.empty()) return graph.add(source->op, std::move(operands));

    for (size_t i = 0; i < operands.size(); ++i) {
      if (!views_[source.operand(i)->id].empty() || operands[i].rank() == 0) continue;
      operands[i] = viewed(broadcast_to(operands[i], source.shape()), views);
    }
    return broadcast_to(graph.add(source->op, std::move(operands)), views.back().shape());
  }

  static bool is_movable(Value node) {
    return node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>();
  }

  /// An op that follows from a product, a reduction or a concat of rows stays as it is, to be fused
  /// with that.
  static std::vector<bool> nodes_that_can_take_views(const Graph& graph) {
    std::vector<bool> is_attached(graph.size());
    std::vector<bool> can_take(graph.size());
    for (const Value node : graph.nodes()) {
      const auto attached = [&](Value operand) { return is_attached[operand->id]; };
      const bool is_elementwise = node->op.flags().elementwise;
      is_attached[node->id] =
          node.as<MatMul>() || node.as<Conv>() || is_integer_product(node) || node.as<Reduce>() ||
          (node.as<Concat>() && node.as<Concat>()->axis == node.rank() - 1) ||
          (is_elementwise && std::any_of(node->operands.begin(), node->operands.end(), attached));
      can_take[node->id] = is_elementwise ? !is_attached[node->id]
                                          : is_movable(node) && can_take[node.operand(0)->id];
    }
    return can_take;
  }

  /// The views through which `user` would like to see its operands, first to last.
  std::vector<Value> wanted_by(Value user, const std::vector<std::vector<Value>>& uses) const {
    if (!user) return {};
    std::vector<Value> views = views_[user->id];
    if (!is_movable(user)) return views;
    const auto can_fuse = [](Value next) {
      return next && (next->op.flags().elementwise || next.as<Reduce>());
    };
    if (views.empty() && std::none_of(uses[user->id].begin(), uses[user->id].end(), can_fuse))
      return {};
    views.insert(views.begin(), user);
    return views;
  }

  static Value viewed(Value x, std::span<const Value> views) {
    for (const Value view : views) x = x.graph().add(view->op, {x});
    return x;
  }

  /// By node: the views that its copy is to have applied already.
  std::vector<std::vector<Value>> views_;
};

}  // namespace

Graph prepare_fusion(const Graph& source) {
  const std::vector<std::vector<Value>> uses = uses_of(source);
  Graph graph = rebuild(source, [&](Value node, Graph& into, std::vector<Value> operands) {
    return rewritten(node, into, std::move(operands), [&](Value value) {
      return reduce_along_rows(value, sums_own_product(node, uses));
    });
  });
  graph = rewrite(std::move(graph), delay_squeeze);
  if (std::ranges::any_of(graph.nodes(), [](Value node) { return node.as<Slice>(); })) {
    graph = rebuild(graph, GateSplitter(graph));
    graph = rebuild(graph, RowPicker(graph));
  }
  ViewHoister hoister(graph);
  return hoister.has_work() ? rebuild(graph, std::move(hoister)) : std::move(graph);
}

}  // namespace pippin
