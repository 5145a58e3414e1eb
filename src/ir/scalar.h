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
  neg, abs, sqrt, rsqrt, exp, log, erf, tanh, sigmoid, silu, gelu, gelu_tanh,
  add, sub, mul, div, pow, min, max,
  equal, less, less_equal,
  logical_not, logical_and, logical_or,
};
// clang-format on

struct FnInfo {
  enum class Domain : uint8_t { floats, numbers, booleans, anything };

  std::string_view name;
  size_t arity;
  Domain domain;
  bool is_predicate = false;  ///< The result is a bool, whatever the operands are.

  /// f16 and bf16 are never operands: they are widened first.
  constexpr bool accepts(DType dtype) const {
    if (is_narrow(dtype)) return false;
    if (domain == Domain::floats) return is_float(dtype);
    if (domain == Domain::anything) return true;
    return (domain == Domain::booleans) == (dtype == DType::boolean);
  }
};

inline constexpr auto kFns = [] {
  using enum FnInfo::Domain;
  return std::to_array<FnInfo>({
      {"neg", 1, numbers},          {"abs", 1, numbers},
      {"sqrt", 1, floats},          {"rsqrt", 1, floats},
      {"exp", 1, floats},           {"log", 1, floats},
      {"erf", 1, floats},           {"tanh", 1, floats},
      {"sigmoid", 1, floats},       {"silu", 1, floats},
      {"gelu", 1, floats},          {"gelu_tanh", 1, floats},
      {"add", 2, numbers},          {"sub", 2, numbers},
      {"mul", 2, numbers},          {"div", 2, numbers},
      {"pow", 2, numbers},          {"min", 2, anything},
      {"max", 2, anything},         {"equal", 2, anything, true},
      {"less", 2, anything, true},  {"less_equal", 2, anything, true},
      {"logical_not", 1, booleans}, {"logical_and", 2, booleans},
      {"logical_or", 2, booleans},
  });
}();

constexpr const FnInfo& info(Fn fn) { return kFns[static_cast<size_t>(fn)]; }

/// `min` and `max` return NaN if either operand is NaN.
[[gnu::always_inline]] inline double compute(Fn fn, double a, double b) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return std::abs(a);
    case Fn::sqrt: return std::sqrt(a);
    case Fn::rsqrt: return 1 / std::sqrt(a);
    case Fn::exp: return std::exp(a);
    case Fn::log: return std::log(a);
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
    case Fn::pow: return std::pow(a, b);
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

/// Integers wrap. Division truncates, and gives zero for a divisor of zero. A bool is 0 or 1.
template <std::integral T>
[[gnu::always_inline]] constexpr T compute(Fn fn, T a, T b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (fn) {
    case Fn::neg: return static_cast<T>(-x);
    case Fn::abs: return a > 0 ? a : static_cast<T>(std::is_signed_v<T> ? -x : x);
    case Fn::add: return static_cast<T>(x + y);
    case Fn::sub: return static_cast<T>(x - y);
    case Fn::mul: return static_cast<T>(x * y);
    case Fn::div:
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(-x);
      return b == 0 ? T{0} : static_cast<T>(a / b);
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
