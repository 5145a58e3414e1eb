#pragma once

// Ops that work element by element. Operands broadcast by NumPy's rule, and share one type.

#include "ir/scalar.h"
#include "ops/sources.h"

namespace pippin {

/// One function from the table in `ir/scalar.h`.
struct Apply {
  static constexpr Arity kArity{1, 2};
  static constexpr OpFlags kFlags{.elementwise = true};

  Fn fn;

  std::string_view name() const { return info(fn).name; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// `condition ? a : b`.
struct Select {
  static constexpr std::string_view kName = "select";
  static constexpr Arity kArity{3};
  static constexpr OpFlags kFlags{.elementwise = true};

  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// See `convert` in `base/dtype.h`.
struct Cast {
  static constexpr std::string_view kName = "cast";
  static constexpr Arity kArity{1};
  static constexpr OpFlags kFlags{.elementwise = true};

  DType to = DType::f32;

  Attributes attributes() { return {{"to", &to}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// A rounding mark: an f32 value that the source model declares as f16 or bf16. It rounds to that
/// type and widens again, unless the chosen precision drops it.
struct Mark {
  static constexpr std::string_view kName = "mark";
  static constexpr Arity kArity{1};
  static constexpr OpFlags kFlags{.elementwise = true};

  DType as = DType::f16;

  Attributes attributes() { return {{"as", &as}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

inline Value apply(Fn fn, Value x) { return x.graph().add(Apply{fn}, {x}); }
inline Value apply(Fn fn, Value a, Value b) { return a.graph().add(Apply{fn}, {a, b}); }
inline bool is_applied(Fn fn, Value x) { return x.as<Apply>() && x.as<Apply>()->fn == fn; }
Value select(Value condition, Value a, Value b);
/// Does nothing if `x` already has that type.
Value cast(Value x, DType to);
/// From f16 or bf16 to f32. Other types stay as they are.
inline Value widen(Value x) { return cast(x, widened(x.dtype())); }
inline bool is_widening(Value x) {
  return x.as<Cast>() && x.dtype() == DType::f32 && is_narrow(x.operand(0).dtype());
}
/// Marks `x` if `declared` is f16 or bf16.
Value mark(Value x, DType declared);

inline Value operator-(Value x) { return apply(Fn::neg, x); }
inline Value operator+(Value a, Value b) { return apply(Fn::add, a, b); }
inline Value operator-(Value a, Value b) { return apply(Fn::sub, a, b); }
inline Value operator*(Value a, Value b) { return apply(Fn::mul, a, b); }
inline Value operator/(Value a, Value b) { return apply(Fn::div, a, b); }
inline Value operator+(Value a, double b) { return a + scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / scalar_like(a, b); }

inline Value exp(Value x) { return apply(Fn::exp, x); }
inline Value log(Value x) { return apply(Fn::log, x); }
inline Value sqrt(Value x) { return apply(Fn::sqrt, x); }
inline Value rsqrt(Value x) { return apply(Fn::rsqrt, x); }
inline Value minimum(Value a, Value b) { return apply(Fn::min, a, b); }
inline Value maximum(Value a, Value b) { return apply(Fn::max, a, b); }
inline Value relu(Value x) { return maximum(x, scalar_like(x, 0)); }

}  // namespace pippin
