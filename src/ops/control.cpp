#include "ops/control.h"

#include <algorithm>
#include <atomic>

#include "ir/typing.h"

namespace pippin {
namespace {

/// The type of a control op that has no value of its own: one with no elements.
Type nothing(size_t results = 0) { return {DType::boolean, {0, static_cast<int64_t>(results)}}; }

bool are_alike(const Type& a, const Type& b) { return a.dtype == b.dtype && a.rank() == b.rank(); }

void require_flag(const Type& type) {
  check(type.dtype == DType::boolean && element_count(type.shape) == 1,
        "expected the condition to be one bool, but found {}", type);
}

/// Matches the operands from `first` on with the inputs of `graph` after `skipped`, and returns the
/// operand after them.
size_t match_inputs(const Typing& in, size_t first, const Graph& graph, size_t skipped = 0) {
  for (size_t i = skipped; i < graph.inputs().size(); ++i, ++first) {
    in.require(first < in.size() && are_alike(in[first], graph.inputs()[i].type()),
               "the operands are not the inputs of the subgraphs");
  }
  return first;
}

/// A type for either of two values, with a new symbol where their sizes may differ.
Type either(Type a, const Type& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) a.shape[axis] = new_size();
  }
  return a;
}

/// The type of a body's result for all turns. A size that may be the body's own gets a new symbol.
Type stack_of(Type type, const Symbols& outer) {
  for (Dim& size : type.shape) {
    Symbols used;
    size.collect_symbols(used);
    const auto is_own = [&](const std::string& symbol) {
      return is_new_symbol(symbol) && !outer.contains(symbol);
    };
    if (std::ranges::any_of(used, is_own)) size = new_size();
  }
  type.shape.insert(type.shape.begin(), new_size());
  return type;
}

Subgraph close(Closure closure, std::vector<Value>& operands) {
  operands.insert(operands.end(), closure.captured.begin(), closure.captured.end());
  return std::make_shared<const Graph>(std::move(closure.graph));
}

std::string new_name() {
  static std::atomic<int64_t> count = 0;
  return text("#{}", count++);
}

Dim measure_as(const Dim& symbol, Value number) {
  number.graph().add(Measure{symbol}, {number});
  return symbol;
}

}  // namespace

Type Measure::infer(const Typing& in) const {
  in.require(symbol.as_symbol().has_value(), "it must define a symbol");
  in.require(!is_float(in[0].dtype) && element_count(in[0].shape) == 1, "expected one integer");
  return nothing();
}

Type If::infer(const Typing& in) const {
  check(then && otherwise, "a branch is missing");
  require_flag(in[0]);
  in.require(match_inputs(in, match_inputs(in, 1, *then), *otherwise) == in.size(),
             "there are too many operands");
  const size_t count = then->outputs().size();
  check(otherwise->outputs().size() == count, "one branch has {} results, and the other {}", count,
        otherwise->outputs().size());
  for (size_t i = 0; i < count; ++i) {
    const Type& a = then->outputs()[i].value.type();
    const Type& b = otherwise->outputs()[i].value.type();
    check(are_alike(a, b), "result {} is {} in one branch, but {} in the other", i, a, b);
  }
  return nothing(count);
}

Type While::infer(const Typing& in) const {
  check(condition && body, "the condition or the body is missing");
  check(stacked >= 0 && stacked <= std::ssize(body->outputs()), "it cannot stack {} results",
        stacked);
  const size_t carried = carried_count();
  check(condition->outputs().size() == 1, "the condition must have one result");
  require_flag(condition->outputs()[0].value.type());
  check(std::min(condition->inputs().size(), body->inputs().size()) >= carried,
        "the body has more results than the loop has values");
  in.require(match_inputs(in, match_inputs(in, 0, *condition), *body, carried) == in.size(),
             "there are too many operands");
  for (size_t i = 0; i < carried; ++i) {
    const Type& before = body->inputs()[i].type();
    const Type& after = body->outputs()[i].value.type();
    check(are_alike(in[i], before) && are_alike(before, after),
          "the body turns value {} from {} into {}", i, in[i], after);
  }
  return nothing(carried + stacked);
}

Type Result::infer(const Typing& in) const {
  in.require(in[0].rank() == 2 && in[0].shape[0] == 0 && index >= 0 &&
                 index < in[0].shape[1].lower_bound(),
             "there is no such result");
  return type;
}

Dim new_size() { return Dim::symbol(new_name()); }
bool is_new_symbol(std::string_view name) {
  return name.starts_with('#') && name.find_first_not_of("0123456789", 1) == name.npos;
}

Dim measure(Value number) { return measure_as(Dim::signed_symbol(new_name()), number); }
Dim measure_size(Value count) { return measure_as(new_size(), count); }

std::vector<Value> branch(Value condition, Closure then, Closure otherwise) {
  std::vector<Value> operands = {condition};
  const If op{close(std::move(then), operands), close(std::move(otherwise), operands)};
  const Value node = condition.graph().add(op, std::move(operands));
  std::vector<Value> results;
  for (int i = 0; i < std::ssize(op.then->outputs()); ++i) {
    const Type type =
        either(op.then->outputs()[i].value.type(), op.otherwise->outputs()[i].value.type());
    results.push_back(node.graph().add(Result{i, type}, {node}));
  }
  return results;
}

std::vector<Value> loop(const std::vector<Value>& initial, Closure condition, Closure body,
                        int stacked) {
  check(!initial.empty() && initial.size() + stacked == body.graph.outputs().size(),
        "the loop has {} values, but its body gives {}", initial.size(),
        std::ssize(body.graph.outputs()) - stacked);
  std::vector<Value> operands = initial;
  const While op{close(std::move(condition), operands), close(std::move(body), operands), stacked};
  Symbols outer;
  for (const Value operand : operands) {
    for (const Dim& size : operand.shape()) size.collect_symbols(outer);
  }
  const Value node = initial[0].graph().add(op, std::move(operands));
  std::vector<Value> results;
  for (int i = 0; i < std::ssize(op.body->outputs()); ++i) {
    const Type& last = op.body->outputs()[i].value.type();
    const Type type =
        i < std::ssize(initial) ? either(initial[i].type(), last) : stack_of(last, outer);
    results.push_back(node.graph().add(Result{i, type}, {node}));
  }
  return results;
}

std::vector<Subgraph> subgraphs_of(const Op& op) {
  std::vector<Subgraph> subgraphs;
  for (const Attribute& attribute : op.flags().control ? op.attributes() : Attributes{}) {
    if (const auto* graph = std::get_if<Subgraph*>(&attribute.field)) subgraphs.push_back(**graph);
  }
  return subgraphs;
}

}  // namespace pippin
