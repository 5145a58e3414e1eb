#include "passes/patterns.h"

namespace pippin {
namespace {

std::optional<WithScalar> with_scalar(Value whole, Value x, Value constant) {
  const auto number = scalar_of(constant);
  if (!number || !std::isfinite(*number) || x.shape() != whole.shape()) return std::nullopt;
  return WithScalar{x, *number};
}

std::optional<WithScalar> match_scalar(Fn fn, Value value) {
  return either_order(fn, value, [&](Value a, Value b) { return with_scalar(value, a, b); });
}

std::optional<WithScalar> match_factor(Value value) {
  if (!is_applied(Fn::div, value)) return match_scalar(Fn::mul, value);
  const auto divided = with_scalar(value, value.operand(0), value.operand(1));
  if (!divided || divided->scalar == 0) return std::nullopt;
  return WithScalar{divided->x, 1 / divided->scalar};
}

/// Exporters stack two or three constants, and a bound keeps matching linear in the graph's size.
constexpr int kMaxStripped = 4;

}  // namespace

WithScalar strip_offset(Value value) {
  WithScalar result{value, 0};
  for (int i = 0; i < kMaxStripped; ++i) {
    const auto term = match_scalar(Fn::add, result.x);
    if (!term) break;
    result = {term->x, result.scalar + term->scalar};
  }
  return result;
}

WithScalar strip_scale(Value value) {
  WithScalar result{value, 1};
  for (int i = 0; i < kMaxStripped; ++i) {
    const auto factor = match_factor(result.x);
    if (!factor) break;
    result = {factor->x, result.scalar * factor->scalar};
  }
  return result;
}

bool is_about(double constant, double exact) { return std::abs(constant / exact - 1) < 1e-6; }

std::optional<Reduced> match_reduce(Reduction kind, Value value) {
  const auto* op = value.as<Reduce>();
  if (!op || op->kind != kind) return std::nullopt;
  return Reduced{value.operand(0), op->axes};
}

std::optional<Reduced> match_mean(Value value) {
  const auto [total, scale] = strip_scale(value);
  const bool has_formula = total == value && is_applied(Fn::div, value);
  auto sum = match_reduce(Reduction::sum, has_formula ? value.operand(0) : total);
  if (!sum) return std::nullopt;

  const Dim count = element_count(permuted(sum->x.shape(), sum->axes));
  if (has_formula) {
    const Value divisor = value.operand(1);
    const auto* dims = divisor.as<Cast>() ? divisor.operand(0).as<Dims>() : nullptr;
    return dims && dims->shape.empty() && dims->values[0] == count ? sum : std::nullopt;
  }
  // Tighter than `is_about`, which would not tell a large count from that count less one.
  const bool is_count =
      count.is_constant() && std::abs(scale * static_cast<double>(count.value()) - 1) < 0x1p-24;
  return is_count ? sum : std::nullopt;
}

Value sliced_row(Value value, const Dim& start, const Dim& size) {
  const auto* op = value.as<Slice>();
  const bool matches =
      op && op->axis == value.rank() - 1 && op->step == 1 && op->start == start && op->size == size;
  return matches ? value.operand(0) : Value();
}

}  // namespace pippin
