// The f32 loop of each scalar function. The common ones are unrolled.

#include "devices/cpu/simd/map.h"
#include "devices/cpu/simd/maths_activations.h"
#include "devices/cpu/simd/maths_logaddexp.h"
#include "devices/cpu/simd/maths_trigonometry.h"

namespace pippin::cpu::PIPPIN_ISA {

Loop apply_loop(Fn fn, DType dtype) {
  if (dtype != DType::f32) return integer_loop(fn, dtype);
  switch (fn) {
    case Fn::neg: return unary<neg, 2>;
    case Fn::abs: return unary<abs, 2>;
    case Fn::sign: return unary<sign>;
    case Fn::floor: return unary<floor>;
    case Fn::ceil: return unary<ceil>;
    case Fn::round: return unary<round>;
    case Fn::trunc: return unary<trunc>;
    case Fn::sqrt: return unary<sqrt>;
    case Fn::rsqrt: return unary<rsqrt>;
    case Fn::exp: return unary<exp, 2>;
    case Fn::expm1: return unary<expm1>;
    case Fn::log: return unary<log, 2>;
    case Fn::log1p: return unary<log1p>;
    case Fn::log2: return unary<log2>;
    case Fn::log10: return unary<log10>;
    case Fn::sin: return unary<sin>;
    case Fn::cos: return unary<cos>;
    case Fn::tan: return unary<tan>;
    case Fn::asin: return unary<asin>;
    case Fn::acos: return unary<acos>;
    case Fn::atan: return unary<atan>;
    case Fn::sinh: return unary<sinh>;
    case Fn::cosh: return unary<cosh>;
    case Fn::tanh: return unary<tanh, 2>;
    case Fn::asinh: return unary<asinh>;
    case Fn::acosh: return unary<acosh>;
    case Fn::atanh: return unary<atanh>;
    case Fn::erf: return unary<erf, 2>;
    case Fn::sigmoid: return unary<sigmoid, 2>;
    case Fn::silu: return unary<silu, 2>;
    case Fn::gelu: return unary<gelu, 2>;
    case Fn::gelu_tanh: return unary<gelu_tanh, 2>;
    case Fn::add: return binary<add, 2>;
    case Fn::sub: return binary<sub, 2>;
    case Fn::mul: return binary<mul, 2>;
    case Fn::div: return binary<div, 2>;
    case Fn::floor_div: return binary<called<floor_div>>;
    case Fn::mod: return binary<called<mod>>;
    case Fn::pow: return binary<pow>;
    case Fn::min: return binary<minimum, 2>;
    case Fn::max: return binary<maximum, 2>;
    case Fn::atan2: return binary<called<atan2>>;
    case Fn::hypot: return binary<called<hypot>>;
    case Fn::logaddexp: return binary<logaddexp, 2>;
    case Fn::copysign: return binary<copy_sign>;
    case Fn::equal: return binary<equal, 1, Bool>;
    case Fn::less: return binary<less, 1, Bool>;
    case Fn::less_equal: return binary<less_equal, 1, Bool>;
    default: return nullptr;
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
