// Compressed constants, and quantised activations.
//
// A chain of `constexpr_` ops becomes one `Dequantize`: each op takes apart the one before it, and
// adds its own step.

#include <bit>

#include "import/coreml/op_reader.h"
#include "ops/dequantize.h"
#include "ops/ops.h"

namespace pippin::importer::coreml {
namespace {

/// The versions of iOS 16 keep their parameters in attributes, and later ones in inputs.
Value parameter(const OpReader& op, std::string_view name) {
  return op.has(name) ? op.stored(name) : op.attribute(name);
}

std::optional<Value> optional_parameter(const OpReader& op, std::string_view name) {
  return op.has(name) ? std::optional(op.stored(name)) : std::nullopt;
}

std::vector<int64_t> integers(const OpReader& op, std::string_view name) {
  return within(name, [&] { return op.translation().integers(parameter(op, name)); });
}

/// `value` as bare codes. Only one that is compressed by more than its width need be expanded.
Compressed codes_of(Value value) {
  const Compressed tensor = Compressed::of(value);
  if (!tensor.mask && !tensor.table && !tensor.scale) return tensor;
  return {{value}, tensor.shape, static_cast<int>(8 * size_of(value.dtype()))};
}

/// The bits of a constant of `uint1`.
Compressed bits_of(Value mask) {
  const Compressed tensor = codes_of(mask);
  check(tensor.bits == 1, "expected a constant mask of uint1, but found {}", mask.type());
  return tensor;
}

/// Spreads a list of codes over the places at which `mask` has a bit set.
Compressed scattered(Value nonzero, const Compressed& mask) {
  const auto* constant = mask.codes.as<Constant>();
  check(constant && mask.codes.dtype() == DType::u8, "expected the mask to be constant bits");
  const BitStream bits(constant->value.view);
  const int64_t places = element_count(mask.shape);
  check(bits.size() == round_up(places, 8), "a mask for {} takes {} bytes, but {} are given",
        mask.shape, ceil_div(places, 8), bits.size() / 8);

  Compressed tensor = codes_of(nonzero);
  const Extents kept{bits.ones(places)};
  check(tensor.shape == kept, "the mask keeps {} elements, but the data has the shape {}", kept[0],
        tensor.shape);
  tensor.mask = mask.codes;
  tensor.shape = mask.shape;
  return tensor;
}

/// A sparse tensor from its mask and its other elements, which may be the two results of one op.
Compressed sparse(Value nonzero, Value mask) {
  if (nonzero.as<Extract>() && nonzero.operand(1) == mask)
    return Compressed::of(nonzero.operand(0));
  return scattered(nonzero, bits_of(mask));
}

/// The other way. `count` is how many elements the mask keeps.
Results mask_and_nonzero(const Compressed& tensor, Value mask, const Dim& count) {
  return {mask, mask.graph().add(Extract{count.value()}, {dequantize(tensor), mask})};
}

Compressed with_table(const OpReader& op, Compressed tensor) {
  const Value table = op.stored("lut");
  const int64_t vector = table.dim(-1).value();
  tensor.table = table;
  if (vector == 1) return tensor;
  const int64_t rank = std::ssize(tensor.shape);
  const int64_t axis = op.integer("vector_axis");
  check(axis >= -rank && axis < rank, "vector_axis is {}, for the indices {}", axis, tensor.shape);
  tensor.vector_axis = static_cast<int>(axis < 0 ? axis + rank : axis);
  tensor.shape[tensor.vector_axis] = checked_mul(tensor.shape[tensor.vector_axis], vector);
  return tensor;
}

/// For a tensor that has no scale yet. Its data is first rounded to the scale's type.
Compressed with_scale(Compressed tensor, Value scale, std::optional<Value> offset) {
  Value& data = tensor.table ? *tensor.table : tensor.codes;
  if (data.dtype() == DType::f32 && scale.dtype() == DType::f16) {
    data = cast(data, DType::f16);
    if (!tensor.table) tensor.bits = 16;
  }
  tensor.scale = scale;
  tensor.offset = offset;
  return tensor;
}

Value scaled(Value data, Value scale, std::optional<Value> offset) {
  // The zeros of a sparse tensor would have to be shifted and scaled too.
  const Compressed tensor = Compressed::of(data);
  const bool can_join = !tensor.scale && !tensor.mask;
  return dequantize(with_scale(can_join ? tensor : codes_of(data), scale, offset));
}

/// A scale or a zero point with the rank of `x`: one number, or one for each place along an axis.
Value along_axis(const OpReader& op, Value values, Value x) {
  Shape shape(x.rank(), 1);
  if (values.rank() > 0) {
    const std::vector<int64_t> given = integers(op, "axis");
    check_length("axis", given.size(), 1);
    const int axis = x.axis(given[0]);
    check(values.rank() == 1, "expected a number or a list, but found {}", values.type());
    x.graph().require({values.dim(0), Requirement::Relation::equal, x.dim(axis),
                       text("{} does not fit axis {} of {}", values.type(), axis, x.type())});
    shape[axis] = values.dim(0);
  }
  return reshape(values, shape);
}

Value scaled_along_axis(const OpReader& op, Value data, std::optional<Value> zero_point) {
  Value scale = along_axis(op, parameter(op, "scale"), data);
  if (zero_point) {
    const Value zero = along_axis(op, *zero_point, data);
    if (zero_point->rank() > 0) scale = broadcast_to(scale, zero.shape());
    zero_point = broadcast_to(zero, scale.shape());
  }
  return scaled(data, scale, zero_point);
}

Value import_affine_dequantize(OpReader& op) {
  return scaled_along_axis(op, parameter(op, "quantized_data"), parameter(op, "zero_point"));
}

Value import_blockwise_shift_scale(OpReader& op) {
  const Value data = op.stored("data");
  return scaled(data, op.stored("scale"), optional_parameter(op, "offset"));
}

/// In the versions of iOS 16, bits are packed into a list of bytes, with the shape beside it.
bool has_packed_bytes(const OpReader& op, std::string_view name) {
  return !op.has(name) || op.has("shape");
}

Value import_lut_to_dense(OpReader& op) {
  const Value indices = parameter(op, "indices");
  if (!has_packed_bytes(op, "indices")) return dequantize(with_table(op, codes_of(indices)));

  const Value table = parameter(op, "lut");
  const int64_t entries = element_count(table.shape()).value();
  check(entries > 1 && std::has_single_bit<uint64_t>(entries),
        "expected the table's size to be a power of two, but found {}", table.type());
  Compressed tensor{{indices}, integers(op, "shape"), std::countr_zero<uint64_t>(entries)};
  Shape shape(tensor.shape.size(), 1);
  shape.insert(shape.end(), {entries, 1});
  tensor.table = reshape(table, shape);
  return dequantize(tensor);
}

Value import_sparse_to_dense(OpReader& op) {
  const Value nonzero = parameter(op, "nonzero_data");
  const Value mask = parameter(op, "mask");
  return dequantize(has_packed_bytes(op, "mask")
                        ? scattered(nonzero, {{mask}, integers(op, "shape"), 1})
                        : sparse(nonzero, mask));
}

Results import_lut_to_sparse(OpReader& op) {
  const Value indices = op.stored("indices_nonzero_data");
  Value mask = op.stored("indices_mask");
  const Compressed tensor = with_table(op, scattered(indices, bits_of(mask)));
  const Dim vector = tensor.table->dim(-1);
  if (vector != 1) {
    mask = unsqueeze(mask, {tensor.vector_axis + 1});
    Shape repeated = mask.shape();
    repeated[tensor.vector_axis + 1] = vector;
    mask = reshape(broadcast_to(mask, repeated), shape_of(tensor.shape));
  }
  return mask_and_nonzero(tensor, mask, indices.dim(0) * vector);
}

Results import_sparse_blockwise_shift_scale(OpReader& op) {
  const Value nonzero = op.stored("nonzero_data");
  const Value mask = op.stored("data_mask");
  Compressed tensor = sparse(nonzero, mask);
  if (tensor.scale) tensor = scattered(nonzero, bits_of(mask));
  tensor = with_scale(tensor, op.stored("scale"), optional_parameter(op, "offset"));
  return mask_and_nonzero(tensor, mask, nonzero.dim(0));
}

Value import_quantize(OpReader& op) {
  const auto dtype = choose<DType>("output_dtype", op.string("output_dtype"),
                                   {{"int8", DType::i8}, {"uint8", DType::u8}});
  const Value x = op.input("input");
  const Value scale = op.stored("scale");
  const Value ratio = mark(x / along_axis(op, widen(scale), x), scale.dtype());
  Value steps = apply(Fn::round, ratio);
  if (op.has("zero_point"))
    steps = steps + along_axis(op, cast(op.input("zero_point"), x.dtype()), x);
  return cast(steps, dtype);  // It saturates.
}

Value import_dequantize(OpReader& op) {
  const Value x = op.stored("input");
  const auto zero_point = optional_parameter(op, "zero_point");
  if (x.as<Constant>() || x.as<Dequantize>()) return scaled_along_axis(op, x, zero_point);
  Value steps = cast(x, DType::f32);
  if (zero_point) steps = steps - along_axis(op, cast(*zero_point, DType::f32), x);
  return steps * along_axis(op, op.input("scale"), x);
}

constexpr Rule kCompressionRules[] = {
    {"constexpr_affine_dequantize", import_affine_dequantize},
    {"constexpr_blockwise_shift_scale", import_blockwise_shift_scale},
    {"constexpr_cast", [](OpReader& op) { return widen(parameter(op, "source_val")); }},
    {"constexpr_lut_to_dense", import_lut_to_dense},
    {"constexpr_lut_to_sparse", import_lut_to_sparse},
    {"constexpr_sparse_blockwise_shift_scale", import_sparse_blockwise_shift_scale},
    {"constexpr_sparse_to_dense", import_sparse_to_dense},
    {"dequantize", import_dequantize},
    {"quantize", import_quantize},
};

}  // namespace

std::span<const Rule> compression_rules() { return kCompressionRules; }

}  // namespace pippin::importer::coreml
