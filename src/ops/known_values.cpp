#include "ops/known_values.h"

#include <algorithm>
#include <numeric>

#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace pippin {
namespace {

/// Shapes are short, so nothing longer is followed symbolically.
constexpr int64_t kMaxFormulas = 64;

/// The types in which sizes are computed without wrapping.
bool holds_sizes(DType dtype) { return dtype == DType::i32 || dtype == DType::i64; }

std::optional<Dim> decided(bool is_true, bool is_false) {
  if (!is_true && !is_false) return std::nullopt;
  return is_true ? 1 : 0;
}

std::optional<Dim> apply_to_formulas(Fn fn, const Dim& a, const Dim& b) {
  const auto less = [](const Dim& x, const Dim& y) { return provably_at_most(x + 1, y); };
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return max(a, -a);
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div:  // It truncates, so the part below zero is divided apart.
      if (b.lower_bound() < 0) return std::nullopt;
      return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
    case Fn::floor_div: return floor_div(a, b);
    case Fn::mod:
      if (b.lower_bound() < 1) return std::nullopt;
      return a - floor_div(a, b) * b;
    case Fn::min: return min(a, b);
    case Fn::max: return max(a, b);
    case Fn::equal: return decided(a == b, less(a, b) || less(b, a));
    case Fn::less: return decided(less(a, b), provably_at_most(b, a));
    case Fn::less_equal: return decided(provably_at_most(a, b), less(b, a));
    default: return std::nullopt;
  }
}

std::optional<Dim> combine(Value value, const std::vector<Dim>& operands) {
  if (const auto* op = value.as<Apply>()) {
    if (!holds_sizes(value.operand(0).dtype())) return std::nullopt;
    return apply_to_formulas(op->fn, operands.front(), operands.back());
  }
  if (value.as<Select>() && operands[0].is_constant()) return operands[operands[0] == 0 ? 2 : 1];
  if (value.as<Cast>() && holds_sizes(value.dtype())) return operands[0];
  return std::nullopt;
}

}  // namespace

std::optional<Literal> KnownValues::literal(Value value) {
  const auto* literal = std::get_if<const Literal*>(&lookup(value));
  return literal ? std::optional(**literal) : std::nullopt;
}

std::optional<std::vector<Dim>> KnownValues::dims(Value value) {
  const Known& known = lookup(value);
  if (const auto* formulas = std::get_if<std::vector<Dim>>(&known)) return *formulas;
  if (known.index() == 0 || is_float(value.dtype())) return std::nullopt;
  const TensorView& view = std::get<const Literal*>(known)->view;
  if (view.element_count() > kMaxElements) return std::nullopt;
  const std::vector<int64_t> numbers = elements_of<int64_t>(view);
  return std::vector<Dim>(numbers.begin(), numbers.end());
}

const KnownValues::Known& KnownValues::lookup(Value value) {
  while (std::ssize(known_) <= value->id) {
    const Value next = graph_.nodes()[known_.size()];
    known_.push_back(within(describe(next->origins), [&] { return work_out(next); }));
  }
  return known_[value->id];
}

KnownValues::Known KnownValues::work_out(Value value) {
  if (const auto* constant = value.as<Constant>()) return &constant->value;
  const auto shape = static_extents(value.shape());
  if (!shape || element_count(*shape) > kMaxElements || value.as<Input>()) return {};

  const auto all_operands = [&](const auto& holds) {
    return std::all_of(value->operands.begin(), value->operands.end(),
                       [&](Value operand) { return holds(known_[operand->id]); });
  };
  if (value->op.is_composite() || value->op.flags().impure ||
      !all_operands([](const Known& k) { return k.index() != 0; })) {
    return {};
  }

  Known known;
  if (!value->op.is_fixed()) {
    if (const auto* source = value.as<Dims>()) known = source->values;
  } else if (all_operands(
                 [](const Known& k) { return std::holds_alternative<const Literal*>(k); })) {
    known = evaluate(value, *shape);
  } else if (element_count(*shape) <= kMaxFormulas && !is_float(value.dtype())) {
    known = value->op.flags().data_operands > 0 ? move_formulas(value, *shape)
                                                : combine_formulas(value, *shape);
  }

  // Formulas that came out as numbers are a constant after all.
  const auto* formulas = std::get_if<std::vector<Dim>>(&known);
  if (!formulas) return known;
  std::vector<int64_t> numbers;
  for (const Dim& formula : *formulas) {
    if (!formula.is_constant()) return holds_sizes(value.dtype()) ? known : Known{};
    numbers.push_back(formula.value());
  }
  return &computed_.emplace_back(Literal::of(tensor_of(value.dtype(), *shape, numbers)));
}

KnownValues::Known KnownValues::evaluate(Value value, const Extents& shape) {
  std::vector<TensorView> operands;
  for (const Value operand : value->operands) {
    operands.push_back(std::get<const Literal*>(known_[operand->id])->view);
    // Picking from a large constant is cheap, but arithmetic over one is left to a device.
    const bool is_large = operands.back().element_count() > kMaxElements;
    if (is_large && value->op.flags().data_operands == 0) return {};
  }
  const Tensor result(value.dtype(), shape);
  value->op.evaluate({operands, result, {}});
  return &computed_.emplace_back(Literal::of(result));
}

/// An op that only moves elements is evaluated on their serial numbers.
KnownValues::Known KnownValues::move_formulas(Value value, const Extents& shape) {
  std::vector<Dim> pool;
  std::vector<Tensor> serials;
  std::vector<TensorView> operands;
  for (const Value operand : value->operands) {
    if (operands.size() >= value->op.flags().data_operands) {
      const auto indices = literal(operand);
      if (!indices) return {};
      operands.push_back(indices->view);
      continue;
    }
    const auto formulas = dims(operand);
    if (!formulas) return {};
    std::vector<int64_t> numbers(formulas->size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(pool));
    pool.insert(pool.end(), formulas->begin(), formulas->end());
    serials.push_back(tensor_of(DType::i64, pippin::evaluate(operand.shape(), {}), numbers));
    operands.push_back(serials.back());
  }
  const Tensor result(DType::i64, shape);
  value->op.evaluate({operands, result, {}});
  std::vector<Dim> moved;
  for (const int64_t serial : elements_of<int64_t>(result)) moved.push_back(pool[serial]);
  return moved;
}

KnownValues::Known KnownValues::combine_formulas(Value value, const Extents& shape) {
  std::vector<std::vector<Dim>> formulas;
  for (const Value operand : value->operands) {
    auto known = dims(operand);
    if (!known) return {};
    formulas.push_back(std::move(*known));
  }

  if (const auto* reduce = value.as<Reduce>()) {
    if (element_count(shape) != 1 || formulas[0].empty()) return {};
    Dim total = formulas[0][0];
    for (size_t i = 1; i < formulas[0].size(); ++i) {
      total = apply_to_formulas(combiner(reduce->kind), total, formulas[0][i]).value_or(0);
    }
    return std::vector<Dim>{total};
  }

  if (!value->op.flags().elementwise) return {};
  std::vector<Dim> result;
  for (int64_t flat = 0; flat < element_count(shape); ++flat) {
    std::vector<Dim> operands;
    for (size_t i = 0; i < formulas.size(); ++i) {
      const Extents sizes = pippin::evaluate(value.operand(i).shape(), {});
      const Extents strides = broadcast_strides(sizes, dense_strides(sizes), shape);
      operands.push_back(formulas[i][offset_of(index_of(flat, shape), strides)]);
    }
    const auto formula = combine(value, operands);
    if (!formula) return {};
    result.push_back(*formula);
  }
  return result;
}

}  // namespace pippin
