#pragma once

// Recurrent cells with any of ONNX's activations and options.

#include "import/onnx/op_reader.h"
#include "ops/recurrent.h"

namespace pippin::importer::onnx {

/// Does what `recurrent` does, with the activations of one of a layer's directions. A cell that the
/// `Recurrent` op cannot express becomes a loop.
std::vector<Value> run_cell(OpReader& op, Recurrent cell, size_t direction, size_t directions,
                            Value x, const RecurrentWeights& weights,
                            const std::vector<Value>& state);

}  // namespace pippin::importer::onnx
