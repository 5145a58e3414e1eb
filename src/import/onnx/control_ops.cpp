// Branches and loops.

#include <algorithm>

#include "import/layers.h"
#include "import/onnx/loops.h"
#include "import/onnx/op_reader.h"
#include "ops/axes.h"

namespace pippin::importer::onnx {
namespace {

/// A condition on sizes, as a formula that is 0 or 1.
std::optional<Dim> truth_of(Translation& translation, Value condition, int depth = 0) {
  constexpr int kMaxDepth = 8;
  const auto is_nonzero = [](const Dim& x) { return min(max(x, -x), 1); };
  if (const auto number = translation.whole_number(condition)) return is_nonzero(*number);
  if (depth == kMaxDepth || element_count(condition.shape()) != 1) return std::nullopt;
  const auto truth = [&](size_t index) {
    return truth_of(translation, condition.operand(index), depth + 1);
  };
  if (condition->op.is_view() || (condition.as<Cast>() && condition.dtype() == DType::boolean))
    return truth(0);
  if (!condition.as<Apply>() || condition.dtype() != DType::boolean) return std::nullopt;

  const Fn fn = condition.as<Apply>()->fn;
  const auto operand = [&](size_t index) {
    const Value x = condition.operand(index);
    return x.dtype() == DType::boolean ? truth(index) : translation.whole_number(x);
  };
  const auto a = operand(0);
  const auto b = fn == Fn::logical_not ? a : operand(1);
  if (!a || !b) return std::nullopt;
  switch (fn) {
    case Fn::equal: return 1 - is_nonzero(*a - *b);
    case Fn::less: return min(max(*b - *a, 0), 1);
    case Fn::less_equal: return min(max(*b - *a + 1, 0), 1);
    case Fn::logical_not: return 1 - *a;
    case Fn::logical_and: return min(*a, *b);
    case Fn::logical_or: return max(*a, *b);
    default: return std::nullopt;
  }
}

struct Branch {
  Branch(Scope& scope, const GraphProto& body) {
    closure = scope.translation.in_subgraph({}, [&](const std::vector<Value>&) {
      for (const Object& output : translate_body(scope, body, {})) {
        outputs.push_back(in_general_form(scope.translation.graph(), output));
      }
      return values_of(outputs);
    });
  }

  Objects outputs;
  Closure closure;
};

/// Leaves the choice to each run.
Objects either_branch(OpReader& op, Value condition) {
  Branch then(op.scope(), op.body("then_branch"));
  Branch otherwise(op.scope(), op.body("else_branch"));
  Objects& forms = then.outputs;
  check(forms.size() == otherwise.outputs.size(), "one branch has {} results, and the other {}",
        forms.size(), otherwise.outputs.size());
  bool ranks_agree = true;
  for (size_t i = 0; i < forms.size(); ++i) {
    const Object& other = otherwise.outputs[i];
    check(forms[i].description() == other.description(),
          "the results of the branches differ in type: {} and {}", forms[i].description(),
          other.description());
    ranks_agree &= forms[i].parts[0].rank() == other.parts[0].rank();
    forms[i].rank = joined_rank(forms[i].rank, other.rank);
  }
  if (!ranks_agree && !truth_of(op.translation(), condition)) op.demand(0);
  return objects_like(forms,
                      branch(condition, std::move(then.closure), std::move(otherwise.closure)));
}

/// Exporters branch on sizes, to results of different ranks or to ops that suit only some sizes.
/// Then the model is translated for each answer, and a branch that is not taken is never read.
Results import_if(OpReader& op) {
  Scope& scope = op.scope();
  const Value condition = op.input(0);
  const GraphProto& then_body = op.body("then_branch");
  const GraphProto& else_body = op.body("else_branch");
  const std::optional<Dim> truth = truth_of(op.translation(), condition);
  if (const auto known = truth ? scope.value_of(*truth) : std::nullopt) {
    return op.give(translate_body(scope, *known != 0 ? then_body : else_body, {}));
  }
  try {
    return op.give(either_branch(op, condition));
  } catch (const Error&) {
    if (truth) scope.demand(*truth);
    // What was assumed may suit only the branch that this run takes.
    if (scope.assumptions.count() > 0) op.demand(0);
    throw;
  }
}

/// The counter and the condition are scalars, unless the body declares them as lists of one.
Value shaped_like(Value number, const ValueInfoProto& input) {
  return reshape(number, Shape(input.type.shape ? input.type.shape->size() : 0, 1));
}

/// The first `count` of a body's outputs are carried, and the others are stacked.
Turn turn_of(const Objects& outputs, size_t count) {
  check(outputs.size() >= count, "the loop has {} values, but its body gives {}", count,
        outputs.size());
  const auto stacked = outputs.begin() + static_cast<int64_t>(count);
  return {{outputs.begin(), stacked}, {stacked, outputs.end()}};
}

Results import_loop(OpReader& op) {
  const GraphProto& body = op.body("body");
  const Bounds bounds{op.optional_input(0), op.optional_input(1)};
  Objects initial;
  for (size_t i = 2; i < op.input_count(); ++i) initial.push_back(op.object(i));
  check_length("the body's inputs", body.inputs.size(), 2 + initial.size());
  check(!body.outputs.empty(), "the body gives no condition");
  for (size_t i = 0; i < initial.size(); ++i) {
    if (body.inputs[2 + i].type.is_optional) initial[i] = wrapped(op.graph(), initial[i]);
  }
  return op.give(repeat(op.scope(), bounds, initial, [&](Value index, const Objects& carried) {
    Objects inputs{shaped_like(index, body.inputs[0]),
                   shaped_like(scalar(index.graph(), DType::boolean, 1), body.inputs[1])};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Objects outputs = translate_body(op.scope(), body, inputs);
    Turn turn = turn_of({outputs.begin() + 1, outputs.end()}, carried.size());
    turn.goes_on = outputs[0].tensor();
    return turn;
  }));
}

/// An attribute with an entry for each of `count` inputs or outputs, which are 0 by default.
AxisList one_each(OpReader& op, std::string_view name, size_t count) {
  AxisList entries = op.integers(name, AxisList(count));
  check_length(name, entries.size(), count);
  return entries;
}

Value directed(Value x, int64_t is_reversed) {
  return is_reversed != 0 ? slice(x, 0, {}, {}, -1) : x;
}

/// `inputs` are the states and then the sequences.
Objects scan_body(OpReader& op, const Objects& inputs, std::string_view directions_attribute) {
  const GraphProto& body = op.body("body");
  const int64_t count = op.attribute("num_scan_inputs").integer();
  check(count > 0 && count <= std::ssize(inputs), "cannot scan {} of {} inputs", count,
        inputs.size());
  const Objects states(inputs.begin(), inputs.end() - count);
  Objects sequences(inputs.end() - count, inputs.end());
  const AxisList axes = one_each(op, "scan_input_axes", count);
  const AxisList directions = one_each(op, directions_attribute, count);
  for (int64_t i = 0; i < count; ++i) {
    sequences[i].parts[0] = directed(move_axis(sequences[i].tensor(), axes[i], 0), directions[i]);
  }

  Objects results =
      scan(op.scope(), states, sequences, [&](const Objects& carried, const Objects& slices) {
        Objects arguments = carried;
        arguments.insert(arguments.end(), slices.begin(), slices.end());
        return turn_of(translate_body(op.scope(), body, arguments), carried.size());
      });
  const std::span stacked = std::span(results).subspan(states.size());
  const AxisList output_axes = one_each(op, "scan_output_axes", stacked.size());
  const AxisList output_directions = one_each(op, "scan_output_directions", stacked.size());
  for (size_t i = 0; i < stacked.size(); ++i) {
    stacked[i].parts[0] =
        move_axis(directed(stacked[i].tensor(), output_directions[i]), 0, output_axes[i]);
  }
  return results;
}

/// In opset 8, every input and output has a batch as its first axis.
Results import_scan(OpReader& op) {
  const bool is_batched = op.opset() < 9;
  check(!is_batched || !op.has_input(0), "sequence_lens is not supported");
  Objects inputs;
  for (size_t i = is_batched ? 1 : 0; i < op.input_count(); ++i) inputs.push_back(op.object(i));
  check(!inputs.empty(), "there is nothing to scan");
  if (!is_batched) return op.give(scan_body(op, inputs, "scan_input_directions"));
  return op.give(scan(op.scope(), {}, inputs, [&](const Objects&, const Objects& slices) {
    return Turn{.stacked = scan_body(op, slices, "directions")};
  }));
}

constexpr Rule kControlRules[] = {
    {"If", import_if},
    {"Loop", import_loop},
    {"Scan", import_scan},
};

}  // namespace

std::span<const Rule> control_rules() { return kControlRules; }

}  // namespace pippin::importer::onnx
