// Branches, loops and state.
//
// A state is a name whose value each write replaces. So one that a block writes is one more result
// of the branch, or one more value of the loop.

#include "import/coreml/op_reader.h"

namespace pippin::importer::coreml {
namespace {

using Names = std::vector<std::string_view>;

std::string_view state_named(const Scope& scope, const Operation& op) {
  const auto found = op.inputs.find("input");
  const bool is_given = found != op.inputs.end() && found->second.size() == 1;
  const auto* name = is_given ? std::get_if<std::string_view>(found->second.data()) : nullptr;
  check(name && scope.states.contains(*name), "expected the input to be a state");
  return *name;
}

Value import_read_state(OpReader& op) {
  return op.translation().lookup(state_named(op.scope(), op.operation())).value;
}

Results import_write_state(OpReader& op) {
  const std::string_view name = state_named(op.scope(), op.operation());
  const Type& type = op.translation().lookup(name).value.type();
  op.translation().redefine(name, conform(op.stored("data"), type.dtype, evaluate(type.shape, {})));
  return {};
}

Names states_written(const Scope& scope, std::span<const Block> blocks) {
  std::set<std::string_view> names;
  for (const Block& block : blocks) {
    for_each_operation(block, [&](const Operation& op) {
      if (op.type == "write_state") names.insert(state_named(scope, op));
    });
  }
  return {names.begin(), names.end()};
}

void append_states(Translation& translation, const Names& states, Results& values) {
  for (const std::string_view name : states) values.push_back(translation.lookup(name).value);
}

/// Takes the states' new values off the end.
Results without_states(Translation& translation, const Names& states, Results values) {
  for (auto name = states.rbegin(); name != states.rend(); ++name, values.pop_back()) {
    translation.redefine(*name, values.back());
  }
  return values;
}

Results results_of(Scope& scope, const Block& block, const Names& states) {
  translate_block(scope, block);
  Results results;
  for (const std::string_view name : block.outputs) {
    results.push_back(widen(scope.translation.lookup(name).value));
  }
  append_states(scope.translation, states, results);
  return results;
}

Results import_cond(OpReader& op) {
  Translation& translation = op.translation();
  const std::vector<Block>& blocks = op.operation().blocks;
  check_length("the blocks", blocks.size(), 2);
  const Value condition = op.input("pred");
  const Names states = states_written(op.scope(), blocks);
  const auto close = [&](const Block& block) {
    return translation.in_subgraph(
        {}, [&](const Results&) { return results_of(op.scope(), block, states); });
  };
  Closure then = close(blocks[0]);
  return without_states(translation, states, branch(condition, std::move(then), close(blocks[1])));
}

/// The sizes that a block doesn't declare may change from one turn to the next.
Type carried_type(Value initial, const ValueType& declared) {
  Type type = initial.type();
  const bool has_shape = declared.shape && declared.shape->size() == type.shape.size();
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    const int64_t size = has_shape ? (*declared.shape)[axis] : -1;
    type.shape[axis] = size < 0 ? new_size() : size;
  }
  return type;
}

Results import_while_loop(OpReader& op) {
  Translation& translation = op.translation();
  const std::vector<Block>& blocks = op.operation().blocks;
  check_length("the blocks", blocks.size(), 2);
  check(states_written(op.scope(), std::span(blocks).first(1)).empty(),
        "a loop's condition cannot write a state");
  const Names states = states_written(op.scope(), blocks);
  Results initial = op.inputs("loop_vars");
  const size_t count = initial.size();
  append_states(translation, states, initial);

  const auto close = [&](const Block& block, const Names& kept_states) {
    check_length("a block's inputs", block.inputs.size(), count);
    std::vector<Type> types;
    for (size_t i = 0; i < initial.size(); ++i) {
      types.push_back(i < count ? carried_type(initial[i], block.inputs[i].type)
                                : initial[i].type());
    }
    return translation.in_subgraph(types, [&](const Results& inputs) {
      const Results values = without_states(translation, states, inputs);
      for (size_t i = 0; i < count; ++i) translation.define(block.inputs[i].name, values[i]);
      return results_of(op.scope(), block, kept_states);
    });
  };
  Closure condition = close(blocks[0], {});
  return without_states(translation, states,
                        loop(initial, std::move(condition), close(blocks[1], states)));
}

constexpr Rule kControlRules[] = {
    {"cond", import_cond},
    {"read_state", import_read_state},
    {"while_loop", import_while_loop},
    {"write_state", import_write_state},
};

}  // namespace

std::span<const Rule> control_rules() { return kControlRules; }

}  // namespace pippin::importer::coreml
