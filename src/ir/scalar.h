#pragma once

// The table of scalar functions, and what each of them means.

#include <array>
#include <cmath>
#include <numbers>
#include <string_view>
#include <type_traits>

#include "base/dtype.h"

namespace pippin {

// clang-format off
enum class Fn : uint8_t {
  neg, abs, sign, floor, ceil, round, trunc,
  sqrt, rsqrt, exp, expm1, log, log1p, log2, log10,
  sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
  erf, sigmoid, silu, gelu, gelu_tanh,
  add, sub, mul, div, floor_div, mod, pow, min, max,
  atan2, hypot, logaddexp, copysign,
  bitwise_not, bitwise_and, bitwise_or, bitwise_xor, shift_left, shift_right,
  equal, less, less_equal,
  logical_not, logical_and, logical_or,
};
// clang-format on

struct FnInfo {
  enum class Domain : uint8_t { floats, integers, numbers, booleans, anything };

  std::string_view name;
  size_t arity;
  Domain domain;
  bool is_predicate = false;  ///< The result is a bool, whatever the operands are.

  /// f16 and bf16 are never operands: they are widened first.
  constexpr bool accepts(DType dtype) const {
    if (is_narrow(dtype)) return false;
    if (domain == Domain::floats) return is_float(dtype);
    if (domain == Domain::integers) return is_integer(dtype);
    if (domain == Domain::anything) return true;
    return (domain == Domain::booleans) == (dtype == DType::boolean);
  }
};

inline constexpr auto kFns = [] {
  using enum FnInfo::Domain;
  return std::to_array<FnInfo>({
      {"neg", 1, numbers},          {"abs", 1, numbers},          {"sign", 1, numbers},
      {"floor", 1, floats},         {"ceil", 1, floats},          {"round", 1, floats},
      {"trunc", 1, floats},         {"sqrt", 1, floats},          {"rsqrt", 1, floats},
      {"exp", 1, floats},           {"expm1", 1, floats},         {"log", 1, floats},
      {"log1p", 1, floats},         {"log2", 1, floats},          {"log10", 1, floats},
      {"sin", 1, floats},           {"cos", 1, floats},           {"tan", 1, floats},
      {"asin", 1, floats},          {"acos", 1, floats},          {"atan", 1, floats},
      {"sinh", 1, floats},          {"cosh", 1, floats},          {"tanh", 1, floats},
      {"asinh", 1, floats},         {"acosh", 1, floats},         {"atanh", 1, floats},
      {"erf", 1, floats},           {"sigmoid", 1, floats},       {"silu", 1, floats},
      {"gelu", 1, floats},          {"gelu_tanh", 1, floats},     {"add", 2, numbers},
      {"sub", 2, numbers},          {"mul", 2, numbers},          {"div", 2, numbers},
      {"floor_div", 2, numbers},    {"mod", 2, numbers},          {"pow", 2, numbers},
      {"min", 2, anything},         {"max", 2, anything},         {"atan2", 2, floats},
      {"hypot", 2, floats},         {"logaddexp", 2, floats},     {"copysign", 2, floats},
      {"bitwise_not", 1, integers}, {"bitwise_and", 2, integers}, {"bitwise_or", 2, integers},
      {"bitwise_xor", 2, integers}, {"shift_left", 2, integers},  {"shift_right", 2, integers},
      {"equal", 2, anything, true}, {"less", 2, anything, true},  {"less_equal", 2, anything, true},
      {"logical_not", 1, booleans}, {"logical_and", 2, booleans}, {"logical_or", 2, booleans},
  });
}();

constexpr const FnInfo& info(Fn fn) { return kFns[static_cast<size_t>(fn)]; }

/// Python's `%`: the result has the sign of the divisor.
inline double floored_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// `min` and `max` return NaN if either operand is NaN. `round` takes ties to even.
[[gnu::always_inline]] inline double compute(Fn fn, double a, double b) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return std::abs(a);
    case Fn::sign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case Fn::floor: return std::floor(a);
    case Fn::ceil: return std::ceil(a);
    case Fn::round: return std::nearbyint(a);
    case Fn::trunc: return std::trunc(a);
    case Fn::sqrt: return std::sqrt(a);
    case Fn::rsqrt: return 1 / std::sqrt(a);
    case Fn::exp: return std::exp(a);
    case Fn::log: return std::log(a);
    case Fn::expm1: return std::expm1(a);
    case Fn::log1p: return std::log1p(a);
    case Fn::log2: return std::log2(a);
    case Fn::log10: return std::log10(a);
    case Fn::sin: return std::sin(a);
    case Fn::cos: return std::cos(a);
    case Fn::tan: return std::tan(a);
    case Fn::asin: return std::asin(a);
    case Fn::acos: return std::acos(a);
    case Fn::atan: return std::atan(a);
    case Fn::sinh: return std::sinh(a);
    case Fn::cosh: return std::cosh(a);
    case Fn::asinh: return std::asinh(a);
    case Fn::acosh: return std::acosh(a);
    case Fn::atanh: return std::atanh(a);
    case Fn::erf: return std::erf(a);
    case Fn::tanh: return std::tanh(a);
    case Fn::sigmoid: return sigmoid(a);
    case Fn::silu: return a * sigmoid(a);
    case Fn::gelu: return a * std::erfc(-a / std::numbers::sqrt2) / 2;
    case Fn::gelu_tanh:
      return a * sigmoid(std::sqrt(8 / std::numbers::pi) * (a + 0.044715 * a * a * a));
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div: return a / b;
    case Fn::floor_div:
      return std::isfinite(a / b) && std::isfinite(b)
                 ? std::copysign(std::nearbyint((a - floored_remainder(a, b)) / b), a / b)
                 : a / b;
    case Fn::mod: return floored_remainder(a, b);
    case Fn::pow: return std::pow(a, b);
    case Fn::atan2: return std::atan2(a, b);
    case Fn::hypot: return std::hypot(a, b);
    case Fn::logaddexp:  // Equal infinities would otherwise give NaN.
      return a == b ? a + std::numbers::ln2
                    : std::fmax(a, b) + std::log1p(std::exp(-std::abs(a - b)));
    case Fn::copysign: return std::copysign(a, b);
    case Fn::min: return a < b || a != a ? a : b;
    case Fn::max: return a > b || a != a ? a : b;
    case Fn::equal: return a == b ? 1 : 0;
    case Fn::less: return a < b ? 1 : 0;
    case Fn::less_equal: return a <= b ? 1 : 0;
    default: __builtin_unreachable();
  }
}

template <std::integral T>
constexpr T integer_power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    // The true result is a fraction, which truncates to zero, unless the base is 1 or -1.
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  }
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return static_cast<T>(result);
}

/// Integers wrap. `div` truncates, and any division by zero gives zero. A shift by a negative
/// count, or by the width or more, shifts every bit out. A bool is 0 or 1.
template <std::integral T>
[[gnu::always_inline]] constexpr T compute(Fn fn, T a, T b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool is_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  const auto quotient = [&] { return static_cast<T>(is_minus_one ? -x : b == 0 ? 0 : a / b); };
  const auto rest = [&] { return static_cast<T>(is_minus_one || b == 0 ? 0 : a % b); };
  const auto rounds_up = [&] { return rest() != 0 && (a > 0) != (b > 0); };
  switch (fn) {
    case Fn::neg: return static_cast<T>(-x);
    case Fn::sign: return static_cast<T>(a > 0 ? 1 : a == 0 ? 0 : -1);
    case Fn::abs: return a > 0 ? a : static_cast<T>(std::is_signed_v<T> ? -x : x);
    case Fn::add: return static_cast<T>(x + y);
    case Fn::sub: return static_cast<T>(x - y);
    case Fn::mul: return static_cast<T>(x * y);
    case Fn::div: return quotient();
    case Fn::floor_div: return static_cast<T>(rounds_up() ? quotient() - 1 : quotient());
    case Fn::mod: return static_cast<T>(rounds_up() ? rest() + b : rest());
    case Fn::bitwise_not: return static_cast<T>(~x);
    case Fn::bitwise_and: return static_cast<T>(x & y);
    case Fn::bitwise_or: return static_cast<T>(x | y);
    case Fn::bitwise_xor: return static_cast<T>(x ^ y);
    case Fn::shift_left: return static_cast<T>(y < 64 ? x << y : 0);
    case Fn::shift_right:
      return static_cast<T>(y < 8 * sizeof(T) ? a >> y : a >= T{1} || a == 0 ? 0 : -1);
    case Fn::pow: return integer_power(a, b);
    case Fn::min: return a < b ? a : b;
    case Fn::max: return a > b ? a : b;
    case Fn::equal: return a == b;
    case Fn::less: return a < b;
    case Fn::less_equal: return a <= b;
    case Fn::logical_not: return a == 0;
    case Fn::logical_and: return static_cast<T>(a & b);
    case Fn::logical_or: return static_cast<T>(a | b);
    default: __builtin_unreachable();
  }
}

/// Calls `visitor(T{})` with the type in which the reference computes `dtype`: double for floats,
/// and 64 bits for integers.
template <class Visitor>
decltype(auto) visit_exact(DType dtype, Visitor&& visitor) {
  if (is_float(dtype)) return visitor(double{});
  return dtype == DType::u64 ? visitor(uint64_t{}) : visitor(int64_t{});
}

}  // namespace pippin
