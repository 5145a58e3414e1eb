#include "ir/graph.h"

#include <algorithm>

#include "ir/prefetch.h"
#include "ir/typing.h"

namespace pippin {
namespace {

using Relation = Requirement::Relation;

/// Each pass hands a node's origins on, so a run of ops that merge would otherwise take quadratic
/// time and memory.
constexpr size_t kMaxOrigins = 256;

/// Nodes lie together, so that a pass over a large graph reads memory in order.
constexpr size_t kSmallestBlock = 8;
constexpr size_t kLargestBlock = 512;

bool is_proved(const Dim& left, Relation relation, const Dim& right) {
  if (relation == Relation::at_most) return provably_at_most(left, right);
  return left == right || (relation == Relation::broadcasts_to && left == 1);
}

}  // namespace

std::string describe(const Origins& origins) {
  if (origins.empty()) return {};
  const SourceOp& op = *origins.front();
  return op.name.empty() ? op.type : text("{} \"{}\"", op.type, op.name);
}

int Value::axis(int64_t axis) const {
  check(axis >= -rank() && axis < rank(), "axis {} is out of range for the shape {}", axis,
        shape());
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

void Requirement::enforce(const Bindings& bindings) const {
  const int64_t a = left.evaluate(bindings);
  const int64_t b = right.evaluate(bindings);
  if (is_proved(a, relation, b)) return;
  const auto explained = [](const Dim& dim, int64_t value) {
    return dim.is_constant() ? to_string(dim) : text("{} (= {})", dim, value);
  };
  const std::string_view verb = relation == Relation::equal     ? "must equal"
                                : relation == Relation::at_most ? "must be at most"
                                                                : "must be 1 or equal";
  within(describe(origins),
         [&] { fail("{}: {} {} {}", message, explained(left, a), verb, explained(right, b)); });
}

Type Constant::infer(const Typing&) const {
  check(value.storage != nullptr, "it has no value");
  return {value.view.dtype, shape_of(value.view.shape)};
}

Graph& Graph::operator=(Graph&& other) noexcept {
  size_t freed = 0;
  for (std::vector<Node>& block : state_.blocks) {
    for (Node& node : block) {
      prefetch_ahead(state_.values, freed++);
      const Node parts = std::move(node);
    }
  }
  state_ = std::move(other.state_);
  for (std::vector<Node>& block : state_.blocks) {
    for (Node& node : block) node.graph = this;
  }
  return *this;
}

Value Graph::add(Op op, std::vector<Value> operands) {
  Type type = within(op.name(), [&] {
    const Arity arity = op.arity();
    check(operands.size() >= arity.least && operands.size() <= arity.most,
          "cannot take {} operands", operands.size());
    for (const Value operand : operands) {
      check(operand && operand->graph == this,
            "an operand is missing, or belongs to another graph");
    }
    Type result = op.infer(Typing(*this, operands));
    Extents fixed;  // Holding it to the limits on rank and size.
    for (const Dim& dim : result.shape) fixed.push_back(dim.is_constant() ? dim.value() : 1);
    element_count(fixed);
    return result;
  });
  const auto id = static_cast<int>(size());
  std::vector<std::vector<Node>>& blocks = state_.blocks;
  if (blocks.empty() || blocks.back().size() == blocks.back().capacity())
    blocks.emplace_back().reserve(std::clamp(size(), kSmallestBlock, kLargestBlock));
  const Value value = state_.values.emplace_back(&blocks.back().emplace_back(
      Node{this, id, std::move(op), std::move(operands), std::move(type), state_.origins}));
  if (value.as<Input>()) state_.inputs.push_back(value);
  return value;
}

void Graph::output(std::string name, Value value) {
  check(value && value->graph == this, "the output \"{}\" is not a value of this graph", name);
  state_.outputs.push_back({std::move(name), value});
}

void Graph::require(Requirement requirement) {
  const auto& [left, relation, right, message, origins] = requirement;
  if (is_proved(left, relation, right)) return;
  check(!left.is_constant() || !right.is_constant(), "{}", message);
  if (!state_.required.insert(text("{} {} {}", left, static_cast<int>(relation), right)).second) {
    return;
  }
  if (origins.empty()) requirement.origins = state_.origins;
  state_.requirements.push_back(std::move(requirement));
}

void Graph::add_origins(Value value, const Origins& origins) {
  Origins& known = const_cast<Origins&>(state_.values[value->id]->origins);
  for (const auto& origin : origins) {
    if (known.size() >= kMaxOrigins) return;
    if (std::find(known.begin(), known.end(), origin) == known.end()) known.push_back(origin);
  }
}

std::vector<std::vector<Value>> users_of(const Graph& graph) {
  std::vector<std::vector<Value>> users(graph.size());
  for (const Value node : graph.nodes()) {
    for (const Value operand : node->operands) {
      auto& list = users[operand->id];
      if (list.empty() || list.back() != node) list.push_back(node);
    }
  }
  return users;
}

}  // namespace pippin
