#include "ops/elementwise.h"

#include "ir/typing.h"

namespace pippin {
namespace {

Shape broadcast_shape(const Typing& in) {
  Shape shape = in[0].shape;
  for (size_t i = 1; i < in.size(); ++i) shape = in.broadcast(shape, in[i].shape);
  return shape;
}

/// Sets each element of the result to `element(get)`, where `get(i)` reads operand `i` as a `T`.
template <class T>
void map_elements(const Evaluation& e, const auto& element) {
  std::vector<Extents> strides;
  for (const TensorView& operand : e.operands) {
    strides.push_back(broadcast_strides(operand.shape, operand.strides, e.result.shape));
  }
  int64_t next = 0;
  for_each_index(e.result.shape, [&](const Extents& index) {
    const auto get = [&](size_t i) {
      return read_as<T>(e.operands[i].dtype, e.operands[i].data, offset_of(index, strides[i]));
    };
    write_as(e.result.dtype, e.result.data, next++, element(get));
  });
}

}  // namespace

Type Apply::infer(const Typing& in) const {
  in.require(in.size() == info(fn).arity, "the number of operands is wrong");
  const DType dtype = in.common_dtype();
  in.require(info(fn).accepts(dtype), "it is not defined for this element type");
  return {info(fn).is_predicate ? DType::boolean : dtype, broadcast_shape(in)};
}

void Apply::evaluate(const Evaluation& e) const {
  visit_exact(e.operands[0].dtype, [&]<class T>(T) {
    map_elements<T>(e, [&](auto get) { return compute(fn, get(0), get(e.operands.size() - 1)); });
  });
}

Type Select::infer(const Typing& in) const {
  in.require(in[0].dtype == DType::boolean, "the condition is not a bool");
  return {in.common_dtype(1), broadcast_shape(in)};
}

void Select::evaluate(const Evaluation& e) const {
  visit_exact(e.result.dtype, [&]<class T>(T) {
    map_elements<T>(e, [](auto get) { return get(0) != 0 ? get(1) : get(2); });
  });
}

Type Cast::infer(const Typing& in) const { return {to, in[0].shape}; }

void Cast::evaluate(const Evaluation& e) const { copy_elements(e.operands[0], e.result); }

Type Mark::infer(const Typing& in) const {
  in.require(in[0].dtype == DType::f32 && is_narrow(as), "only f32 is marked, as f16 or bf16");
  return in[0];
}

void Mark::evaluate(const Evaluation& e) const {
  map_elements<float>(e, [&](auto get) {
    return as == DType::f16 ? convert<float>(Half(get(0))) : convert<float>(BFloat16(get(0)));
  });
}

Value select(Value condition, Value a, Value b) {
  return condition.graph().add(Select{}, {condition, a, b});
}

Value cast(Value x, DType to) { return x.dtype() == to ? x : x.graph().add(Cast{to}, {x}); }

Value mark(Value x, DType declared) {
  return is_narrow(declared) ? x.graph().add(Mark{declared}, {x}) : x;
}

}  // namespace pippin
