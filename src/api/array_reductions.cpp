// Reductions and products of traced arrays.

#include "api/promotion.h"
#include "import/layers.h"
#include "ops/einsum.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "pippin/nn.h"

namespace pippin {
namespace {

Array accumulated(std::string_view name, Reduction kind, const Array& x, const AxisSet& axes,
                  bool keep_dims) {
  return record(name, {x}, [&] {
    using enum DType;
    const DType given = promoted({x});
    const bool is_unsigned = given == u8 || given == u16 || given == u32 || given == u64;
    const DType dtype = is_float(given) ? given : is_unsigned ? u64 : i64;
    return rounded(reduce(kind, value_as(x, dtype), listed(axes, x), KeepDims{keep_dims}), dtype);
  });
}

/// The graph reduces only numbers, so bools go as bytes.
Array extreme(Reduction kind, const Array& x, DType dtype, const AxisSet& axes, bool keep_dims) {
  const Value value = value_as(x, dtype);
  const Value numbers = dtype == DType::boolean ? cast(value, DType::u8) : value;
  const Value result = reduce(kind, numbers, listed(axes, x), KeepDims{keep_dims});
  return exact(cast(result, value.dtype()), dtype);
}

Dim count_over(Value x, const std::vector<int64_t>& axes) {
  return element_count(permuted(x.shape(), sorted_axes(x, axes)));
}

Array extreme_element(std::string_view name, Reduction kind, const Array& x, const AxisSet& axes,
                      bool keep_dims) {
  return record(name, {x}, [&] {
    const Value value = Trace::current().value_of(x);
    value.graph().require({1, Requirement::Relation::at_most, count_over(value, listed(axes, x)),
                           "there are no elements to choose from"});
    return extreme(kind, x, promoted({x}), axes, keep_dims);
  });
}

/// Unrounded, so that its root rounds only once.
Value variance(const Array& x, const AxisSet& axes, bool keep_dims, const Array& correction) {
  const std::vector<int64_t> over = listed(axes, x);
  const Value value = value_as(x, floating(promoted({x})));
  const Value deviation = value - mean(value, over, KeepDims::yes);
  const Array freedom = maximum(Trace::current().number(count_over(value, over)) - correction, 0);
  return reduce(Reduction::sum, deviation * deviation, over, KeepDims{keep_dims}) /
         value_as(freedom, value.dtype());
}

Array extreme_place(std::string_view name, Value (*find)(Value, int64_t, KeepDims), const Array& x,
                    std::optional<int64_t> axis, bool keep_dims) {
  return record(name, {x}, [&] {
    Value v = value_as(x, promoted({x}));
    if (!axis) v = reshape(v, {element_count(v.shape())});
    v.graph().require({1, Requirement::Relation::at_most, v.dim(axis.value_or(0)),
                       "there are no elements to choose from"});
    const Value place = find(v, axis.value_or(0), KeepDims{keep_dims});
    return exact(axis || !keep_dims ? place : reshape(place, Shape(x.rank(), 1)), DType::i64);
  });
}

/// Calls `finish(product, term)` before the views that end a product, so that it can be the
/// matmul's epilogue. `term` has the shape of the result, and goes back through those views.
Value before_views(Value result, Value term, const std::function<Value(Value, Value)>& finish) {
  const auto* transposed = result.as<Transpose>();
  if (!transposed && !result.as<Reshape>()) return finish(result, term);
  const Value source = result.operand(0);
  term = transposed ? term.graph().add(Transpose{inverse(transposed->order)}, {term})
                    : reshape(term, source.shape());
  return term.graph().add(result->op, {before_views(source, term, finish)});
}

Array added_to(std::string_view name, const Array& input, const std::vector<Array>& factors,
               const Array& beta, const Array& alpha,
               const std::function<Value(const std::vector<Value>&)>& multiply) {
  std::vector<Array> operands = factors;
  operands.insert(operands.begin(), input);
  return record(name, operands, [&] {
    check(beta.is_number() && alpha.is_number(), "expected beta and alpha to be numbers");
    std::vector<Array> everything = operands;
    everything.insert(everything.end(), {beta, alpha});
    const DType dtype = promoted(everything);
    std::vector<Value> values;
    for (const Array& x : factors) values.push_back(value_as(x, dtype));
    const Value product = multiply(values);
    const Value term = broadcast_to(value_as(input, dtype), product.shape());
    const auto finish = [&](Value y, Value old) {
      y = y * value_as(alpha, widened(dtype));
      return mark(beta ? y + old * value_as(beta, widened(dtype)) : y, dtype);
    };
    return exact(before_views(product, term, finish), dtype);
  });
}

}  // namespace

Array sum(const Array& x, const AxisSet& axes, bool keep_dims) {
  return accumulated("sum", Reduction::sum, x, axes, keep_dims);
}

Array prod(const Array& x, const AxisSet& axes, bool keep_dims) {
  return accumulated("prod", Reduction::product, x, axes, keep_dims);
}

Array min(const Array& x, const AxisSet& axes, bool keep_dims) {
  return extreme_element("min", Reduction::min, x, axes, keep_dims);
}

Array max(const Array& x, const AxisSet& axes, bool keep_dims) {
  return extreme_element("max", Reduction::max, x, axes, keep_dims);
}

Array any(const Array& x, const AxisSet& axes, bool keep_dims) {
  return record("any", {x},
                [&] { return extreme(Reduction::max, x, DType::boolean, axes, keep_dims); });
}

Array all(const Array& x, const AxisSet& axes, bool keep_dims) {
  return record("all", {x},
                [&] { return extreme(Reduction::min, x, DType::boolean, axes, keep_dims); });
}

Array mean(const Array& x, const AxisSet& axes, bool keep_dims) {
  return record("mean", {x}, [&] {
    const DType dtype = floating(promoted({x}));
    return rounded(mean(value_as(x, dtype), listed(axes, x), KeepDims{keep_dims}), dtype);
  });
}

Array var(const Array& x, const AxisSet& axes, bool keep_dims, const Array& correction) {
  return record("var", {x}, [&] {
    return rounded(variance(x, axes, keep_dims, correction), floating(promoted({x})));
  });
}

Array stddev(const Array& x, const AxisSet& axes, bool keep_dims, const Array& correction) {
  return record("std", {x}, [&] {
    const Value squared = importer::flat_at_zero(variance(x, axes, keep_dims, correction));
    return rounded(sqrt(squared), floating(promoted({x})));
  });
}

Array argmin(const Array& x, std::optional<int64_t> axis, bool keep_dims) {
  return extreme_place("argmin", argmin, x, axis, keep_dims);
}

Array argmax(const Array& x, std::optional<int64_t> axis, bool keep_dims) {
  return extreme_place("argmax", argmax, x, axis, keep_dims);
}

Array matmul(const Array& a, const Array& b) {
  return record("matmul", {a, b}, [&] {
    const DType dtype = promoted({a, b});
    return rounded(matmul(value_as(a, dtype), value_as(b, dtype)), dtype);
  });
}

Array einsum(std::string_view equation, const std::vector<Array>& operands) {
  return record("einsum", operands, [&] {
    const DType dtype = promoted(operands);
    std::vector<Value> values;
    for (const Array& x : operands) values.push_back(value_as(x, dtype));
    return rounded(einsum(equation, values), dtype);
  });
}

Array addmm(const Array& input, const Array& a, const Array& b, const Array& beta,
            const Array& alpha) {
  return added_to("addmm", input, {a, b}, beta, alpha,
                  [](const std::vector<Value>& values) { return matmul(values[0], values[1]); });
}

Array add_einsum(const Array& input, std::string_view equation, const std::vector<Array>& operands,
                 const Array& beta, const Array& alpha) {
  return added_to("add_einsum", input, operands, beta, alpha,
                  [&](const std::vector<Value>& values) { return einsum(equation, values); });
}

}  // namespace pippin
