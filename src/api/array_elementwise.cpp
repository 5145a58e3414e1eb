// The elementwise functions and operators of traced arrays.

#include <algorithm>

#include "api/promotion.h"
#include "ops/elementwise.h"

namespace pippin {
namespace {

bool are_numbers(const std::vector<Array>& operands) {
  return std::ranges::all_of(operands, &Array::is_number);
}

/// Among themselves, numbers behave as Python's do: floats are f64.
DType number_type(DType dtype) { return is_float(dtype) ? DType::f64 : dtype; }

/// Whether the result is representable in any type that holds the operands.
bool is_exact(Fn fn) {
  using enum Fn;
  constexpr std::array kExact = {neg, abs, sign, floor, ceil, round, trunc, min, max, copysign};
  return std::ranges::count(kExact, fn) > 0;
}

/// Arithmetic on sizes stays a formula, so that it can be the size of another array.
std::optional<Dim> applied_to_formulas(Fn fn, const std::vector<Array>& operands) {
  const auto a = Trace::current().formula_of(operands.front());
  const auto b = Trace::current().formula_of(operands.back());
  if (!a || !b) return std::nullopt;
  switch (fn) {
    case Fn::neg: return -*a;
    case Fn::add: return *a + *b;
    case Fn::sub: return *a - *b;
    case Fn::mul: return *a * *b;
    case Fn::floor_div: return floor_div(*a, *b);
    case Fn::mod: return *a - floor_div(*a, *b) * *b;
    case Fn::min: return min(*a, *b);
    case Fn::max: return max(*a, *b);
    default: return std::nullopt;
  }
}

DType operand_type(Fn fn, const std::vector<Array>& operands) {
  DType dtype = promoted(operands);
  if (info(fn).domain == FnInfo::Domain::floats || fn == Fn::div) dtype = floating(dtype);
  if (are_numbers(operands))
    dtype = info(fn).accepts(dtype) ? number_type(dtype) : std::max(dtype, DType::i64);
  if (info(fn).accepts(widened(dtype))) return dtype;
  throw Error(text("it is not defined for {}", dtype), "convert the operands with astype");
}

Array applied(std::string_view name, Fn fn, const std::vector<Array>& operands) {
  return record(name, operands, [&] {
    Trace& trace = Trace::current();
    if (const auto formula = applied_to_formulas(fn, operands)) return trace.number(*formula);

    const DType dtype = operand_type(fn, operands);
    std::vector<Value> values;
    for (const Array& operand : operands) values.push_back(value_as(operand, dtype));
    const Value result = trace.graph().add(Apply{fn}, std::move(values));
    if (are_numbers(operands)) return trace.number(result);
    if (info(fn).is_predicate) return exact(result, DType::boolean);
    return is_exact(fn) ? exact(result, dtype) : rounded(result, dtype);
  });
}

/// A rounding, which leaves integers as they are.
Array whole(std::string_view name, Fn fn, const Array& x) {
  return is_float(x.dtype()) ? applied(name, fn, {x}) : x;
}

Array bitwise(std::string_view name, Fn on_integers, Fn on_bools,
              const std::vector<Array>& operands) {
  const auto is_bool = [](const Array& x) { return x.dtype() == DType::boolean; };
  return applied(name, std::ranges::all_of(operands, is_bool) ? on_bools : on_integers, operands);
}

/// Several ops that round only once.
Array composed(std::string_view name, const Array& a, const Array& b, DType dtype,
               Value (*compose)(Value, Value)) {
  return record(name, {a, b}, [&] {
    check(dtype != DType::boolean, "it is not defined for bool");
    return rounded(compose(value_as(a, dtype), value_as(b, dtype)), dtype);
  });
}

Value unless_zero(Value tested, Value result) {
  const Value zero = scalar_like(result, 0);
  return select(apply(Fn::equal, tested, zero), zero, result);
}

Array with_epsilon(std::string_view name, const Array& x, const Array& epsilon,
                   Value (*function)(Value)) {
  return record(name, {x, epsilon}, [&] {
    const DType dtype = floating(promoted({x}));
    return rounded(function(value_as(x, dtype) + value_as(epsilon, widened(dtype))), dtype);
  });
}

}  // namespace

Array astype(const Array& x, DType dtype) {
  return record("astype", {x}, [&] { return exact(value_as(x, dtype), dtype); });
}

Array where(const Array& condition, const Array& a, const Array& b) {
  return record("where", {condition, a, b}, [&] {
    const bool is_number = are_numbers({condition, a, b});
    const DType dtype = is_number ? number_type(promoted({a, b})) : promoted({a, b});
    const Value chosen =
        select(value_as(condition, DType::boolean), value_as(a, dtype), value_as(b, dtype));
    return is_number ? Trace::current().number(chosen) : exact(chosen, dtype);
  });
}

Array clip(const Array& x, const std::optional<Array>& min, const std::optional<Array>& max) {
  return record("clip", {x}, [&] {
    const Array raised = min ? maximum(x, *min) : x;
    const Array clipped = max ? minimum(raised, *max) : raised;
    return x.is_number() ? clipped : astype(clipped, x.dtype());
  });
}

Array abs(const Array& x) { return applied("abs", Fn::abs, {x}); }
Array sign(const Array& x) { return applied("sign", Fn::sign, {x}); }
Array sqrt(const Array& x) { return applied("sqrt", Fn::sqrt, {x}); }
Array rsqrt(const Array& x) { return applied("rsqrt", Fn::rsqrt, {x}); }
Array exp(const Array& x) { return applied("exp", Fn::exp, {x}); }
Array expm1(const Array& x) { return applied("expm1", Fn::expm1, {x}); }
Array log(const Array& x) { return applied("log", Fn::log, {x}); }
Array log1p(const Array& x) { return applied("log1p", Fn::log1p, {x}); }
Array log2(const Array& x) { return applied("log2", Fn::log2, {x}); }
Array log10(const Array& x) { return applied("log10", Fn::log10, {x}); }
Array sin(const Array& x) { return applied("sin", Fn::sin, {x}); }
Array cos(const Array& x) { return applied("cos", Fn::cos, {x}); }
Array tan(const Array& x) { return applied("tan", Fn::tan, {x}); }
Array asin(const Array& x) { return applied("asin", Fn::asin, {x}); }
Array acos(const Array& x) { return applied("acos", Fn::acos, {x}); }
Array atan(const Array& x) { return applied("atan", Fn::atan, {x}); }
Array sinh(const Array& x) { return applied("sinh", Fn::sinh, {x}); }
Array cosh(const Array& x) { return applied("cosh", Fn::cosh, {x}); }
Array tanh(const Array& x) { return applied("tanh", Fn::tanh, {x}); }
Array asinh(const Array& x) { return applied("asinh", Fn::asinh, {x}); }
Array acosh(const Array& x) { return applied("acosh", Fn::acosh, {x}); }
Array atanh(const Array& x) { return applied("atanh", Fn::atanh, {x}); }
Array erf(const Array& x) { return applied("erf", Fn::erf, {x}); }
Array sigmoid(const Array& x) { return applied("sigmoid", Fn::sigmoid, {x}); }

Array floor(const Array& x) { return whole("floor", Fn::floor, x); }
Array ceil(const Array& x) { return whole("ceil", Fn::ceil, x); }
Array round(const Array& x) { return whole("round", Fn::round, x); }
Array trunc(const Array& x) { return whole("trunc", Fn::trunc, x); }

Array square(const Array& x) { return applied("square", Fn::mul, {x, x}); }

Array isnan(const Array& x) {
  return record("isnan", {x}, [&] { return ~applied({}, Fn::equal, {x, x}); });
}

Array isinf(const Array& x) {
  return record("isinf", {x}, [&] { return abs(x * 1.0) == HUGE_VAL; });
}

Array isfinite(const Array& x) {
  return record("isfinite", {x}, [&] { return abs(x * 1.0) < HUGE_VAL; });
}

Array signbit(const Array& x) {
  return record("signbit", {x}, [&] { return copysign(1, x) < 0; });
}

// As in Python, a negative power of a whole number is a float.
Array pow(const Array& a, const Array& b) {
  const bool is_fraction = are_numbers({a, b}) && !is_float(promoted({a, b})) && b < 0;
  return applied("pow", Fn::pow, {a, is_fraction ? b * 1.0 : b});
}

Array floor_divide(const Array& a, const Array& b) {
  return applied("floor_divide", Fn::floor_div, {a, b});
}
Array minimum(const Array& a, const Array& b) { return applied("minimum", Fn::min, {a, b}); }
Array maximum(const Array& a, const Array& b) { return applied("maximum", Fn::max, {a, b}); }
Array atan2(const Array& a, const Array& b) { return applied("atan2", Fn::atan2, {a, b}); }
Array hypot(const Array& a, const Array& b) { return applied("hypot", Fn::hypot, {a, b}); }
Array logaddexp(const Array& a, const Array& b) {
  return applied("logaddexp", Fn::logaddexp, {a, b});
}
Array copysign(const Array& a, const Array& b) { return applied("copysign", Fn::copysign, {a, b}); }

Array trunc_divide(const Array& a, const Array& b) {
  return composed("trunc_divide", a, b, promoted({a, b}), [](Value x, Value y) {
    return is_float(x.dtype()) ? apply(Fn::trunc, x / y) : x / y;
  });
}

Array fmod(const Array& a, const Array& b) {
  return composed("fmod", a, b, promoted({a, b}), [](Value x, Value y) {
    if (!is_float(x.dtype())) return unless_zero(y, x - x / y * y);
    return apply(Fn::copysign, apply(Fn::mod, apply(Fn::abs, x), apply(Fn::abs, y)), x);
  });
}

Array multiply_no_nan(const Array& a, const Array& b) {
  return composed("multiply_no_nan", a, b, promoted({a, b}),
                  [](Value x, Value y) { return unless_zero(y, x * y); });
}

Array divide_no_nan(const Array& a, const Array& b) {
  return composed("divide_no_nan", a, b, floating(promoted({a, b})), [](Value x, Value y) {
    // Dividing by zero would put NaN in the gradient, even where the quotient is not chosen.
    const Value divisor = select(apply(Fn::equal, y, scalar_like(y, 0)), scalar_like(y, 1), y);
    return unless_zero(y, x / divisor);
  });
}

Array log_with_eps(const Array& x, const Array& epsilon) {
  return with_epsilon("log_with_eps", x, epsilon, log);
}

Array rsqrt_with_eps(const Array& x, const Array& epsilon) {
  return with_epsilon("rsqrt_with_eps", x, epsilon, rsqrt);
}

Array reciprocal_with_eps(const Array& x, const Array& epsilon) {
  return with_epsilon("reciprocal_with_eps", x, epsilon,
                      [](Value v) { return scalar_like(v, 1) / v; });
}

Array operator-(const Array& x) { return applied("negative", Fn::neg, {x}); }
Array operator+(const Array& a, const Array& b) { return applied("add", Fn::add, {a, b}); }
Array operator-(const Array& a, const Array& b) { return applied("subtract", Fn::sub, {a, b}); }
Array operator*(const Array& a, const Array& b) { return applied("multiply", Fn::mul, {a, b}); }
Array operator/(const Array& a, const Array& b) { return applied("divide", Fn::div, {a, b}); }
Array operator%(const Array& a, const Array& b) { return applied("remainder", Fn::mod, {a, b}); }
Array operator<<(const Array& a, const Array& b) {
  return applied("bitwise_left_shift", Fn::shift_left, {a, b});
}
Array operator>>(const Array& a, const Array& b) {
  return applied("bitwise_right_shift", Fn::shift_right, {a, b});
}
Array operator==(const Array& a, const Array& b) { return applied("equal", Fn::equal, {a, b}); }
Array operator<(const Array& a, const Array& b) { return applied("less", Fn::less, {a, b}); }
Array operator<=(const Array& a, const Array& b) {
  return applied("less_equal", Fn::less_equal, {a, b});
}

Array operator!=(const Array& a, const Array& b) {
  return record("not_equal", {a, b}, [&] { return ~(a == b); });
}

Array operator>(const Array& a, const Array& b) {
  return record("greater", {a, b}, [&] { return b < a; });
}

Array operator>=(const Array& a, const Array& b) {
  return record("greater_equal", {a, b}, [&] { return b <= a; });
}

Array operator~(const Array& x) {
  return bitwise("bitwise_invert", Fn::bitwise_not, Fn::logical_not, {x});
}

Array operator&(const Array& a, const Array& b) {
  return bitwise("bitwise_and", Fn::bitwise_and, Fn::logical_and, {a, b});
}

Array operator|(const Array& a, const Array& b) {
  return bitwise("bitwise_or", Fn::bitwise_or, Fn::logical_or, {a, b});
}

Array operator^(const Array& a, const Array& b) {
  return record("bitwise_xor", {a, b}, [&] {
    return promoted({a, b}) == DType::boolean ? a != b : applied({}, Fn::bitwise_xor, {a, b});
  });
}

}  // namespace pippin
