#include "devices/gpu/retype.h"

#include <algorithm>
#include <bit>

#include "ops/dequantize.h"
#include "ops/ops.h"
#include "passes/fuse.h"
#include "passes/probes.h"
#include "passes/rewrite.h"

namespace pippin::gpu {
namespace {

std::optional<DType> declared_narrow(Value node) {
  return node.dtype() == DType::f32 && !node->origins.empty() ? node->origins[0]->narrow
                                                              : std::nullopt;
}

/// The same elements in a narrow type, if that loses nothing. Constant folding widens small ones.
Value exactly(Value value, DType narrow, int depth = 0) {
  constexpr int kMaxViews = 16;
  if (value.dtype() == narrow) return value;
  if (value->op.is_view() && depth < kMaxViews) {
    const Value source = exactly(value.operand(0), narrow, depth + 1);
    return source ? value.graph().add(value->op, {source}) : Value();
  }
  const auto* constant = value.as<Constant>();
  if (!constant || value.dtype() != DType::f32) return {};
  const std::vector<float> elements = elements_of<float>(constant->value.view);
  const Tensor rounded = tensor_of(narrow, constant->value.view.shape, elements);
  return elements_of<float>(rounded) == elements ? value.graph().constant(rounded) : Value();
}

/// How many bits of a sparse tensor's mask are set before each 64 of them.
Tensor running_counts(Value node) {
  const Dequantize& op = *node.as<Dequantize>();
  const auto parts = op.parts(node->operands);
  const Tensor bytes = Tensor::copy_of(parts.mask->as<Constant>()->value.view);
  const BitStream mask(bytes);
  const int64_t places = element_count(op.shape) / (parts.table ? parts.table->dim(-1).value() : 1);
  Tensor counts(DType::i64, {ceil_div(places, 64)});
  int64_t total = 0;
  for (int64_t first = 0; first < places; first += 32) {
    if (first % 64 == 0) counts.data<int64_t>()[first / 64] = total;
    total +=
        std::popcount(mask.read(first, static_cast<int>(std::min<int64_t>(places - first, 32))));
  }
  const TensorView codes(nullptr, parts.codes.dtype(), *static_extents(parts.codes.shape()));
  check_code_count(BitStream(codes), op.bits, total);
  return counts;
}

class Retyper {
 public:
  Retyper(const Graph& graph, bool narrow)
      : narrow_(narrow), is_result_(graph.size()), is_stored_(graph.size()), held_(graph.size()) {
    if (!narrow) return;
    users_ = users_of(graph);
    find_results(graph);
    const auto can_anchor = [](Value node, std::span<const Value> others) {
      return others.empty() && is_product(node) && !declared_narrow(node);
    };
    for (const Fusion& fusion : fuse(graph, {can_anchor, [](Value, size_t) { return false; }})) {
      for (const Value store : fusion.stores) is_stored_[store->id] = true;
    }
  }

  /// Only an output uses what this returns. Each other user widens for itself, in its own kernel.
  Value operator()(Value source, Graph& graph, const std::vector<Value>&) {
    Value value = build(source, graph);
    const auto narrow = result_type(source);
    if (narrow && is_stored_[source->id] && value.dtype() == DType::f32)
      value = cast(value, *narrow);
    held_[source->id] = carry_probes(source, value);
    return cast(value, source.dtype());
  }

 private:
  /// A source op's result is what another source op uses. What lies within an op, such as the sum
  /// of a mean, may need the range of f32.
  void find_results(const Graph& graph) {
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      const Origins& origins = (*node)->origins;
      is_result_[(*node)->id] = std::ranges::any_of(users_[(*node)->id], [&](Value user) {
        if (user->origins.empty()) return false;
        if (std::ranges::find(origins, user->origins[0]) == origins.end()) return true;
        return user->op.is_view() && is_result_[user->id];
      });
    }
    for (const Output& output : graph.outputs()) is_result_[output.value->id] = false;
  }

  std::optional<DType> result_type(Value source) const {
    return is_result_[source->id] ? declared_narrow(source) : std::nullopt;
  }

  Value build(Value source, Graph& graph) const {
    std::vector<Value> operands;
    for (const Value operand : source->operands) operands.push_back(held_[operand->id]);
    if (is_widening(source)) return operands[0];
    if (source.as<Cast>()) return cast(operands[0], source.dtype());
    if (is_product(source) || source.as<Attention>() || source.as<Pool>()) {
      return retyped(source, std::move(operands));
    }
    if (const Value biased = with_bias(source)) return biased;
    if (source.as<Dequantize>() && source.as<Dequantize>()->has_mask) {
      operands.push_back(graph.constant(running_counts(source)));
    }

    const size_t moved = std::min(source->op.flags().data_operands, operands.size());
    const bool stays_narrow = std::all_of(operands.begin(), operands.begin() + moved, [&](Value v) {
      return v.dtype() == operands[0].dtype();
    });
    for (size_t i = stays_narrow ? moved : 0; i < source->operands.size(); ++i) {
      operands[i] = cast(operands[i], source.operand(i).dtype());
    }
    const bool has_more = operands.size() > source->operands.size();
    return graph.add(has_more ? Retyped{source->op, source.type()} : source->op,
                     std::move(operands));
  }

  /// Tensor cores want all their operands in one narrow type.
  Value retyped(Value source, std::vector<Value> operands) const {
    Type type = source.type();
    if (const auto narrow = narrow_ ? declared_narrow(source) : std::nullopt) {
      bool all_narrow = true;
      for (Value& operand : operands) {
        if (const Value same = exactly(operand, *narrow)) operand = same;
        all_narrow &= operand.dtype() == *narrow;
      }
      const bool may_round = is_result_[source->id] || (source.as<Conv>() && all_narrow);
      if (may_round) type.dtype = *narrow;
    }
    Graph& graph = operands[0].graph();
    return graph.add(Retyped{source->op, type}, std::move(operands));
  }

  /// A linear layer as one node, which a library can do in one call and round once.
  Value with_bias(Value source) const {
    const auto narrow = result_type(source);
    if (!narrow || !is_applied(Fn::add, source)) return {};
    Value product = source.operand(0);
    Value terms = source.operand(1);
    if (!product.as<MatMul>()) std::swap(product, terms);
    if (!product.as<MatMul>() || users_[product->id].size() != 1 ||
        terms.shape() != Shape{product.dim(-1)} || product.shape() != source.shape()) {
      return {};
    }
    std::vector<Value> operands = held_[product->id]->operands;
    operands.push_back(exactly(held_[terms->id], *narrow));
    const auto is_ready = [&](Value operand) { return operand && operand.dtype() == *narrow; };
    if (!std::ranges::all_of(operands, is_ready)) return {};
    Graph& graph = operands[0].graph();
    const Value biased =
        graph.add(Retyped{MatMul{}, {*narrow, source.shape()}}, std::move(operands));
    graph.add_origins(biased, without_probes(product->origins));
    return biased;
  }

  bool narrow_;
  // By node of the source:
  std::vector<std::vector<Value>> users_;
  std::vector<bool> is_result_;
  std::vector<bool> is_stored_;
  std::vector<Value> held_;  // Its copy, which may be narrower.
};

}  // namespace

bool is_product(Value node) { return op_of<MatMul>(node) || op_of<Conv>(node); }

Graph retype(const Graph& graph, bool narrow) { return rebuild(graph, Retyper(graph, narrow)); }

}  // namespace pippin::gpu
