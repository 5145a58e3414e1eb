#pragma once

// The structure of an ML Program, under the names that MIL.proto uses. Strings point into the file.

#include <map>
#include <variant>

#include "import/coreml/value.h"

namespace pippin::importer::coreml {

struct Block;

struct Variable {
  std::string_view name;
  ValueType type;
};

/// A variable's name, or a constant that is written in its place.
using Binding = std::variant<std::string_view, ValueProto>;

struct Operation {
  /// What the model's author called it.
  std::string_view name() const;

  std::string_view type;
  std::map<std::string_view, std::vector<Binding>> inputs;
  std::vector<Variable> outputs;
  std::map<std::string_view, ValueProto> attributes;
  std::vector<Block> blocks;
};

struct Block {
  std::vector<Variable> inputs;
  std::vector<Operation> operations;
  std::vector<std::string_view> outputs;
};

/// Visits the operations of `block`, and of every block within them.
template <class Visitor>
void for_each_operation(const Block& block, const Visitor& visit) {
  for (const Operation& op : block.operations) {
    visit(op);
    for (const Block& inner : op.blocks) for_each_operation(inner, visit);
  }
}

struct Function {
  std::string_view opset;  ///< Such as "CoreML8". Ops carry no version: this selects their meaning.
  std::vector<Variable> inputs;
  Block body;
};

/// Reads one function of a `Program` message. Throws, listing the others, if there is no such one.
Function read_function(const Message& program, std::string_view name);

}  // namespace pippin::importer::coreml
