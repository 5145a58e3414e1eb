#pragma once

// A model's inputs and outputs. A sequence `x` is the two tensors of a packed one, `x` and
// `x.shapes`, and an optional is followed by the bool `x.present`.

#include "import/import.h"
#include "import/onnx/model.h"
#include "import/onnx/scope.h"

namespace pippin::importer::onnx {

/// The tensors, as the file declares them. Every open size of an input has a name, which no other
/// has unless the file says.
std::vector<TensorSpec> input_specs(const GraphProto& graph, const Assumptions& assumptions = {});
std::vector<TensorSpec> output_specs(const GraphProto& graph);

/// Adds the traits that follow from what the file declares.
void declare_traits(const GraphProto& graph, ImportedModel& model);

void translate_inputs(Scope& scope, const GraphProto& graph);
void translate_outputs(Scope& scope, const GraphProto& graph, ImportedModel& model);

}  // namespace pippin::importer::onnx
