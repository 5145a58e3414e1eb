#include "ops/sources.h"

#include "ir/typing.h"

namespace pippin {

Type Dims::infer(const Typing& in) const {
  in.require(is_integer(dtype), "expected an integer type");
  in.require(element_count(shape) == std::ssize(values), "the values do not fill the shape");
  return {dtype, shape_of(shape)};
}

void Dims::evaluate(const Evaluation& e) const {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    write_as(dtype, e.result.data, i, values[i].evaluate(e.bindings));
  }
}

Type Iota::infer(const Typing& in) const {
  in.require_at_most(0, size, "the size is negative");
  return {DType::i64, {size}};
}

void Iota::evaluate(const Evaluation& e) const {
  for (int64_t i = 0; i < e.result.shape[0]; ++i) store_unaligned(e.result.data, i, i);
}

Value scalar(Graph& graph, DType dtype, double value) {
  return graph.constant(tensor_of<double>(dtype, {}, {value}));
}

Value dim_value(Graph& graph, const Dim& dim, DType dtype) {
  return graph.add(Dims{dtype, {}, {dim}});
}

Value dims_value(Graph& graph, const std::vector<Dim>& dims, DType dtype) {
  return graph.add(Dims{dtype, {std::ssize(dims)}, dims});
}

Value iota(Graph& graph, const Dim& size) { return graph.add(Iota{size}); }

std::optional<double> scalar_of(Value value) {
  const auto* constant = value.as<Constant>();
  if (!constant || constant->value.view.element_count() != 1) return std::nullopt;
  return read_as<double>(value.dtype(), constant->value.view.data);
}

}  // namespace pippin
