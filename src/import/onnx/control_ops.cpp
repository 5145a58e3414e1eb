// Branches.

#include "import/onnx/op_reader.h"

namespace pippin::importer::onnx {
namespace {

Results results_of(OpReader& op, const GraphProto& body) {
  check(body.inputs.empty(), "a branch cannot have inputs");
  translate_graph(op.translation(), op.file(), body, op.opset());
  Results results;
  for (const ValueInfoProto& output : body.outputs) {
    const auto [value, declared] = op.translation().lookup(output.name);
    results.emplace_back(widen(value), declared);
  }
  return results;
}

/// The body becomes a part of the graph around it, but its names don't.
Results inlined(OpReader& op, const GraphProto& body) {
  const Results results = results_of(op, body);
  for (const TensorProto& tensor : body.initializers) op.translation().forget(tensor.name);
  for (const NodeProto& node : body.nodes) {
    for (const std::string_view name : node.outputs) op.translation().forget(name);
  }
  return results;
}

/// Exporters branch on sizes, to results of different ranks. So a branch that cannot be taken is
/// never read.
Results import_if(OpReader& op) {
  const Value condition = op.input(0);
  const GraphProto& then_body = op.body("then_branch");
  const GraphProto& else_body = op.body("else_branch");
  if (const auto known = op.translation().whole_number(condition); known && known->is_constant()) {
    return inlined(op, *known != 0 ? then_body : else_body);
  }

  const auto close = [&](const GraphProto& body, std::vector<DType>& types) {
    return op.translation().in_subgraph({}, [&](const std::vector<Value>&) {
      std::vector<Value> values;
      for (const auto& [value, declared] : results_of(op, body)) {
        values.push_back(value);
        types.push_back(*declared);
      }
      return values;
    });
  };
  std::vector<DType> types;
  std::vector<DType> other_types;
  Closure then = close(then_body, types);
  Results results;
  for (const Value value : branch(condition, std::move(then), close(else_body, other_types))) {
    results.emplace_back(value, types[results.size()]);
  }
  check(types == other_types, "the results of the branches differ in type");
  return results;
}

constexpr Rule kRules[] = {
    {"If", import_if},
};

}  // namespace

std::span<const Rule> control_rules() { return kRules; }

}  // namespace pippin::importer::onnx
