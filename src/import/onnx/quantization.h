#pragma once

// What the ops on quantised tensors are built from.

#include "import/onnx/op_reader.h"
#include "ops/sliding.h"

namespace pippin::importer::onnx {

// QuantizeLinear and DequantizeLinear, from and to f32. A zero point may be null.
Value quantize_linear(Value x, Value scale, Value zero_point, DType dtype);
Value dequantize_linear(Value codes, Value scale, Value zero_point, int64_t axis = 1);

/// The attributes of Conv, which its quantised forms share.
Conv read_conv(OpReader& op, Value x, Value weights);
/// AveragePool of `x`, by the op's attributes.
Value average_pool(OpReader& op, Value x);

}  // namespace pippin::importer::onnx
