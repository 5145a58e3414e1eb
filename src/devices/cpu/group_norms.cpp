#include "devices/cpu/group_norms.h"

#include <algorithm>

#include "ops/moments.h"
#include "ops/ops.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace pippin::cpu {
namespace {

bool follows_conv(Value x) {
  constexpr int kMaxDepth = 8;
  for (int depth = 0; depth < kMaxDepth && x->op.flags().elementwise; ++depth) x = x.operand(0);
  return x.as<Conv>() != nullptr;
}

class Splitter {
 public:
  Value operator()(Value node) {
    if (const auto* norm = node.as<LayerNorm>()) {
      const Value image = ungrouped(node.operand(0));
      const Value moments = node.graph().add(Moments{node.dim(1), norm->epsilon}, {image});
      return in_groups(standardised(image, moments), node.shape());
    }
    if (node.as<Reshape>() && is_grouped(node.operand(0)))
      return reshape(node.operand(0).operand(0), node.shape());
    return node->op.flags().elementwise ? before_grouping(node) : Value();
  }

 private:
  bool is_grouped(Value value) const { return grouped_.contains(value->id); }

  Value in_groups(Value image, const Shape& shape) {
    const Value groups = reshape(image, shape);
    if (groups != image) grouped_.insert(groups->id);
    return groups;
  }

  /// Exporters scale and shift the groups before they reshape them back. Done to the channels
  /// instead, that leaves the two reshapes next to each other.
  Value before_grouping(Value node) {
    const auto found = std::ranges::find_if(node->operands, [&](Value v) { return is_grouped(v); });
    if (found == node->operands.end() || found->shape() != node.shape()) return {};
    const Value image = found->operand(0);
    std::vector<Value> operands;
    for (const Value operand : node->operands) {
      operands.push_back(operand == *found ? image : for_channels(operand, *found, image));
      if (!operands.back()) return {};
    }
    return in_groups(node.graph().add(node->op, std::move(operands)), node.shape());
  }

  /// Null unless `values` has one element, or one for each group.
  static Value for_channels(Value values, Value groups, Value image) {
    const Dim count = element_count(values.shape());
    if (count == 1) return reshape(values, {});
    const int axis = 1 - groups.rank();
    if (values.rank() < -axis || values.dim(axis) != count || count != groups.dim(1)) return {};
    Shape spread(image.rank() - 1, 1);
    spread[0] = image.dim(1);
    const Shape members{count, floor_div(image.dim(1), count)};
    return reshape(broadcast_to(reshape(values, {count, 1}), members), spread);
  }

  std::set<int> grouped_;  // The reshapes of normalised images.
};

}  // namespace

bool is_group_norm(Value node) {
  const auto* norm = node.as<LayerNorm>();
  if (!norm || node.dtype() != DType::f32 || norm->axes.empty() || norm->axes[0] != 2 ||
      std::ssize(norm->axes) != node.rank() - 2)
    return false;
  // Along one axis, it is more likely a transformer's.
  const Value x = ungrouped(node.operand(0));
  return node.rank() > 3 || x.dim(1) != node.dim(1) || follows_conv(x);
}

Graph split_group_norms(Graph graph) {
  const auto is_norm = [](Value node) { return node.as<LayerNorm>() != nullptr; };
  if (std::ranges::none_of(graph.nodes(), is_norm)) return graph;
  return simplify(rewrite(graph, Splitter()));
}

}  // namespace pippin::cpu
