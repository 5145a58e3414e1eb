#include "devices/gpu/scalars.h"

#include "devices/gpu/unit.h"
#include "ops/elementwise.h"

namespace pippin::gpu {
namespace {

bool is_signed(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) { return std::is_signed_v<T>; });
}

std::string literal(DType dtype, const void* element) {
  if (is_narrow(dtype)) return text("(u16){:#x}", load_unaligned<uint16_t>(element));
  if (!is_float(dtype)) {
    const auto value = read_as<int64_t>(dtype, element);
    return value >= INT32_MIN && value <= INT32_MAX
               ? text("({}){}", type_name(dtype), value)
               : text("({}){:#x}ul", type_name(dtype), static_cast<uint64_t>(value));
  }
  const auto value = read_as<double>(dtype, element);
  if (std::isnan(value)) return text("({})as_float(0x7fc00000u)", dtype);
  if (std::isinf(value)) return text("({}){}INFINITE", dtype, value < 0 ? "-" : "");
  const std::string digits =
      dtype == DType::f32 ? text("{:#}f", static_cast<float>(value)) : text("{:#}", value);
  return std::signbit(value) ? "(" + digits + ")" : digits;
}

/// Those that read the same for floats and integers.
std::string_view common_pattern(Fn fn) {
  switch (fn) {
    case Fn::min: return "$a < $b || $a != $a ? $a : $b";
    case Fn::max: return "$a > $b || $a != $a ? $a : $b";
    case Fn::equal: return "$a == $b";
    case Fn::less: return "$a < $b";
    case Fn::less_equal: return "$a <= $b";
    default: return {};
  }
}

/// Python's `%`.
std::string remainder(const std::string& type, const std::string& a, const std::string& b) {
  return fill("($r == 0 ? copysign(($T)0, $b) : ($r < 0) != ($b < 0) ? $r + $b : $r)",
              {{"T", type}, {"b", b}, {"r", text("fmod({}, {})", a, b)}});
}

std::string on_floats(Fn fn, DType dtype, const std::string& a, const std::string& b) {
  const auto with = [&](std::string_view pattern, double first = 0, double second = 0) {
    return fill(pattern,
                {{"a", a}, {"b", b}, {"c", number(dtype, first)}, {"d", number(dtype, second)}});
  };
  switch (fn) {
    case Fn::neg: return with("-$a");
    case Fn::abs: return with("fabs($a)");
    case Fn::sign: return with("$a > 0 ? $c : $a < 0 ? $d : $a", 1, -1);
    case Fn::round: return with("rint($a)");
    case Fn::sigmoid: return with("over($c, 1 + exp(-$a))", 1);
    case Fn::silu: return with("over($a, 1 + exp(-$a))");
    case Fn::gelu: return with("$a * (erfc($a * $c) * $d)", -std::sqrt(0.5), 0.5);
    case Fn::gelu_tanh:
      return with("over($a, 1 + exp($c * ($a + $d * $a * $a * $a)))",
                  -std::sqrt(8 / std::numbers::pi), 0.044715);
    case Fn::add: return with("$a + $b");
    case Fn::sub: return with("$a - $b");
    case Fn::mul: return with("$a * $b");
    case Fn::div: return with("$a / $b");
    case Fn::mod: return remainder(type_name(dtype), a, b);
    case Fn::floor_div: {
      const std::string x = "(widest)" + a;
      const std::string y = "(widest)" + b;
      return fill(
          "isfinite($x / $y) && isfinite($y) ? copysign(rint(($x - $r) / $y), $x / $y) : $x / $y",
          {{"x", x}, {"y", y}, {"r", remainder("widest", x, y)}});
    }
    case Fn::logaddexp:
      return with("$a == $b ? $a + $c : fmax($a, $b) + log1p(exp(-fabs($a - $b)))",
                  std::numbers::ln2);
    default:
      return info(fn).arity == 1 ? text("{}({})", info(fn).name, a)
                                 : text("{}({}, {})", info(fn).name, a, b);
  }
}

/// `x` and `y` are the operands as unsigned integers, which wrap. `q` and `r` never trap.
std::string_view integer_pattern(Fn fn, bool has_sign) {
  switch (fn) {
    case Fn::neg: return "0 - $x";
    case Fn::abs: return has_sign ? "$a < 0 ? 0 - $x : $x" : "$a";
    case Fn::sign: return "$a > 0 ? 1 : $a == 0 ? 0 : -1";
    case Fn::add: return "$x + $y";
    case Fn::sub: return "$x - $y";
    case Fn::mul: return "$x * $y";
    case Fn::div: return "$q";
    case Fn::floor_div: return has_sign ? "$q - ($r != 0 && ($a > 0) != ($b > 0))" : "$q";
    case Fn::mod: return has_sign ? "$r != 0 && ($a > 0) != ($b > 0) ? $r + $b : $r" : "$r";
    case Fn::pow:
      return has_sign ? "$b < 0 && $a != 1 && $a != -1 ? 0 : power((u64)$a, (u64)$b)"
                      : "power($a, $b)";
    case Fn::bitwise_not: return "~$x";
    case Fn::bitwise_xor: return "$x ^ $y";
    case Fn::bitwise_and:
    case Fn::logical_and: return "$x & $y";
    case Fn::bitwise_or:
    case Fn::logical_or: return "$x | $y";
    case Fn::logical_not: return "$a == 0";
    case Fn::shift_left: return "$y < $bits ? $x << $y % $bits : 0";
    case Fn::shift_right:
      return has_sign ? "$a >> ($y < $bits ? $y : $bits - 1)" : "$y < $bits ? $x >> $y % $bits : 0";
    default: fail("{} is not defined for integers", info(fn).name);
  }
}

std::string on_integers(Fn fn, DType dtype, const std::string& a, const std::string& b) {
  const bool has_sign = is_signed(dtype);
  const std::string wide = size_of(dtype) == 8 ? "(u64)" : "(u32)";
  const auto with = [&](std::string_view pattern) {
    return fill(pattern, {{"a", a}, {"b", b}, {"T", type_name(dtype)}, {"x", wide + a}});
  };
  const std::string quotient = with(has_sign ? "($b == 0 ? 0 : $b == -1 ? ($T)(0 - $x) : $a / $b)"
                                             : "($b == 0 ? 0 : $a / $b)");
  const std::string rest =
      with(has_sign ? "($b == 0 || $b == -1 ? 0 : $a % $b)" : "($b == 0 ? 0 : $a % $b)");
  return fill(integer_pattern(fn, has_sign), {{"a", a},
                                              {"b", b},
                                              {"x", wide + a},
                                              {"y", wide + b},
                                              {"q", quotient},
                                              {"r", rest},
                                              {"bits", std::to_string(8 * size_of(dtype))}});
}

std::string saturated(DType from, DType to, const std::string& x) {
  const auto bound = [&](double infinity) {
    const Tensor limit = tensor_of<double>(to, {}, {infinity});
    return number(from, read_as<double>(to, limit.data())) + " ? " + literal(to, limit.data());
  };
  return fill(
      "($T)($x >= $highest : $x <= $lowest : $x == $x ? ($T)$x : 0)",
      {{"x", x}, {"T", type_name(to)}, {"highest", bound(HUGE_VAL)}, {"lowest", bound(-HUGE_VAL)}});
}

}  // namespace

std::string type_name(DType dtype) {
  return dtype == DType::boolean || is_narrow(dtype) ? bits_name(dtype) : to_string(dtype);
}

std::string bits_name(DType dtype) { return text("u{}", 8 * size_of(dtype)); }

std::string number(DType dtype, double value) {
  uint64_t element = 0;
  write_as(dtype, &element, 0, value);
  return literal(dtype, &element);
}

std::string converted(DType from, DType to, const std::string& x) {
  if (from == to) return x;
  if (is_narrow(from)) return converted(DType::f32, to, text("from_{}({})", from, x));
  if (to == DType::boolean) return text("(u8)({} != 0)", x);
  if (is_narrow(to)) {
    const bool fits_f32 = from == DType::f32 || size_of(from) <= 2;
    return fits_f32 ? text("to_{}({})", to, x) : text("to_{}(to_odd({}))", to, x);
  }
  if (is_float(from) && !is_float(to)) return saturated(from, to, x);
  return text("({}){}", type_name(to), x);
}

std::string loaded(DType dtype, const std::string& element) {
  return dtype == DType::boolean ? converted(DType::u8, dtype, element) : element;
}

std::string computed(Fn fn, DType dtype, const std::string& a, const std::string& b) {
  const std::string_view common = common_pattern(fn);
  const std::string value = !common.empty()   ? fill(common, {{"a", a}, {"b", b}})
                            : is_float(dtype) ? on_floats(fn, dtype, a, b)
                                              : on_integers(fn, dtype, a, b);
  return text("({})({})", type_name(info(fn).is_predicate ? DType::boolean : dtype), value);
}

bool is_immediate(Value value) { return scalar_of(value).has_value(); }

std::string immediate(Value value) {
  return literal(value.dtype(), value.as<Constant>()->value.view.data);
}

std::string expression(Value node, std::span<const std::string> operands) {
  const DType dtype = node.operand(0).dtype();
  if (const auto* op = node.as<Apply>())
    return computed(op->fn, dtype, operands[0], operands.back());
  if (node.as<Select>()) return text("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (const auto* op = node.as<Mark>()) {
    return converted(op->as, dtype, converted(dtype, op->as, operands[0]));
  }
  return converted(dtype, node.dtype(), operands[0]);
}

void Statements::define(Value value, const std::string& definition) {
  const std::string name = pippin::text("v{}", names_.size());
  add(pippin::text("const {} {} = {};", type_name(value.dtype()), name, definition));
  names_.emplace(value->id, name);
}

void Statements::compute(std::span<const Value> nodes) {
  for (const Value node : nodes) {
    std::vector<std::string> operands;
    for (const Value operand : node->operands) operands.push_back(name_of(operand));
    define(node, expression(node, operands));
  }
}

std::string Statements::name_of(Value value) const {
  return is_immediate(value) ? immediate(value) : names_.at(value->id);
}

}  // namespace pippin::gpu
