#include "import/coreml/program.h"

#include "import/limits.h"

namespace pippin::importer::coreml {
namespace {

/// A protobuf map from strings to messages.
std::map<std::string_view, Message> read_map(const Message& message, uint32_t field) {
  enum : uint8_t { kKey = 1, kValue = 2 };
  std::map<std::string_view, Message> entries;
  for (const Message& entry : message.messages(field)) {
    entries[entry.string(kKey)] = entry.message(kValue);
  }
  return entries;
}

std::vector<Variable> read_variables(const Message& message, uint32_t field) {
  enum : uint8_t { kName = 1, kType = 2 };
  std::vector<Variable> variables;
  for (const Message& variable : message.messages(field)) {
    check_limit(variables.size() + 1, kMaxPorts, "inputs or outputs");
    variables.push_back({variable.string(kName), ValueType(variable.message(kType))});
  }
  return variables;
}

std::vector<Binding> read_argument(const Message& argument) {
  enum : uint8_t { kArguments = 1, kName = 1, kValue = 2 };
  std::vector<Binding> bindings;
  for (const Message& binding : argument.messages(kArguments)) {
    check_limit(bindings.size() + 1, kMaxPorts, "inputs of one op");
    bindings.push_back(binding.has(kValue) ? Binding(ValueProto(binding.message(kValue)))
                                           : Binding(binding.string(kName)));
  }
  return bindings;
}

Block read_block(const Message& message, size_t depth);

Operation read_operation(const Message& message, size_t depth) {
  enum : uint8_t { kType = 1, kInputs = 2, kOutputs = 3, kBlocks = 4, kAttributes = 5 };
  Operation op{.type = message.string(kType), .outputs = read_variables(message, kOutputs)};
  if (op.type.empty()) fail_damaged("an op has no type");
  for (const auto& [name, argument] : read_map(message, kInputs)) {
    op.inputs.emplace(name, read_argument(argument));
  }
  for (const auto& [name, value] : read_map(message, kAttributes))
    op.attributes.emplace(name, value);
  for (const Message& block : message.messages(kBlocks)) {
    op.blocks.push_back(read_block(block, depth + 1));
  }
  return op;
}

Block read_block(const Message& message, size_t depth) {
  enum : uint8_t { kInputs = 1, kOutputs = 2, kOperations = 3 };
  check_limit(depth, kMaxNesting, "levels of nested blocks");
  Block block{.inputs = read_variables(message, kInputs), .outputs = message.strings(kOutputs)};
  check_limit(block.outputs.size(), kMaxPorts, "outputs");
  for (const Message& op : message.messages(kOperations)) {
    block.operations.push_back(read_operation(op, depth));
  }
  return block;
}

}  // namespace

std::string_view Operation::name() const {
  if (const auto found = attributes.find("name"); found != attributes.end()) {
    return found->second.string();
  }
  return outputs.empty() ? std::string_view{} : outputs.front().name;
}

Function read_function(const Message& program, std::string_view name) {
  enum : uint8_t { kFunctions = 2, kInputs = 1, kOpset = 2, kBlockSpecializations = 3 };
  const auto functions = read_map(program, kFunctions);
  if (functions.empty()) fail_damaged("the program has no functions");
  if (!functions.contains(name)) {
    std::vector<std::string_view> names;
    for (const auto& [other, function] : functions) names.push_back(other);
    throw Error(text("the model has no function \"{}\"", name),
                text("its functions are: {}", joined(names)));
  }
  const Message& function = functions.at(name);
  const std::string_view opset = function.string(kOpset);
  const auto blocks = read_map(function, kBlockSpecializations);
  if (!blocks.contains(opset)) fail_damaged(text("there is no block for the opset \"{}\"", opset));
  return {opset, read_variables(function, kInputs), read_block(blocks.at(opset), 0)};
}

}  // namespace pippin::importer::coreml
