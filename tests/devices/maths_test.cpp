// Holds the elementwise loops of every instruction set to docs/numerics.md.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "devices/cpu/loops.h"

namespace pippin::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The table of docs/numerics.md. A function that isn't here must equal the rounded reference.
double bound_in_ulps(Fn fn) {
  using enum Fn;
  static const std::map<double, std::vector<Fn>> table = {
      {0.55, {log10, pow, hypot}},
      {1.5, {rsqrt, exp, log, log1p, acos}},
      {2, {expm1, sin, cos, sinh, cosh}},
      {3, {log2, asin, atan, atan2, tanh, asinh, acosh, atanh, erf, sigmoid, silu, logaddexp}},
      {4, {tan, gelu_tanh}},
      {8, {gelu}},
  };
  for (const auto& [bound, fns] : table) {
    if (std::ranges::count(fns, fn) != 0) return bound;
  }
  return 0;
}

/// The gap between floats at `x`.
double ulp_of(double x) {
  return std::ldexp(1.0, std::ilogb(std::clamp(std::abs(x), 0x1p-126, 0x1p127)) - 23);
}

/// The unit of the bound: an ULP of the result, but for the two exceptions under the table.
double unit_of_error(Fn fn, double a, double b, double exact) {
  if (fn == Fn::logaddexp && a != 0 && b != 0) return ulp_of(std::max(std::abs(exact), 1.0));
  if (fn == Fn::gelu_tanh && a < -1) return ulp_of(exact) * std::min(a * a, 128.0);
  return ulp_of(exact);
}

/// Equal in value and in sign. One NaN is as good as another.
bool is_same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

bool is_close(Fn fn, float a, float b, double exact, float found) {
  if (is_same(found, static_cast<float>(exact))) return true;
  if (exact == 0 || !std::isfinite(exact)) return false;
  if (std::signbit(found) != std::signbit(exact) && fn != Fn::logaddexp) return false;
  // Infinity counts as the float after the largest.
  const double error = std::abs(std::clamp<double>(found, -0x1p128, 0x1p128) - exact);
  return error < bound_in_ulps(fn) * unit_of_error(fn, a, b, exact);
}

/// The edges of the format, and the places where some function changes its method or overflows.
std::vector<float> special_floats() {
  std::vector<float> values = {std::nanf(""), std::bit_cast<float>(0x7f80'0001)};
  for (const float x :
       {0.0F,    0x1p-126F, 0.5F,       1.0F,      1.5F,       1.5707964F, 2.0F,
        2.5F,    3.0F,      3.1415927F, 4.0F,      10.0F,      15.0F,      15.5F,
        18.0F,   64.0F,     88.72284F,  89.41599F, 103.97208F, 255.0F,     0x1p20F,
        0x1p23F, 0x1p24F,   0x1p28F,    0x1p30F,   0x1p31F,    0x1p64F,    kInfinity}) {
    for (const float near : {std::nextafter(x, 0.0F), x, std::nextafter(x, kInfinity)}) {
      values.insert(values.end(), {near, -near});
    }
  }
  return values;
}

/// The specials, a stride through all bit patterns, and a finer one from 2⁻⁵ to 2⁷.
std::vector<float> swept_floats() {
  std::vector<float> values = special_floats();
  for (uint64_t bits = 0; bits >> 32 == 0; bits += 262'139) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (uint32_t bits = 0x3d00'0000; bits < 0x4300'0000; bits += 6'151) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  return values;
}

template <class T>
struct Operands {
  std::vector<T> a;
  std::vector<T> b;
};

template <class T>
Operands<T> all_pairs(const std::vector<T>& values) {
  Operands<T> pairs;
  for (const T a : values) {
    pairs.a.insert(pairs.a.end(), values.size(), a);
    pairs.b.insert(pairs.b.end(), values.begin(), values.end());
  }
  return pairs;
}

/// All pairs of specials, then the sweep against itself shuffled, with some zeros for softplus.
Operands<float> swept_pairs() {
  Operands<float> pairs = all_pairs(special_floats());
  std::vector<float> values = swept_floats();
  pairs.a.insert(pairs.a.end(), values.begin(), values.end());
  std::ranges::shuffle(values, std::mt19937(1));
  for (size_t i = 0; i < values.size(); i += 4) values[i] = 0;
  pairs.b.insert(pairs.b.end(), values.begin(), values.end());
  return pairs;
}

template <class To, class From>
std::vector<To> run(Loop loop, std::vector<From> a, std::vector<From> b = {}) {
  std::vector<To> out(a.size());
  loop({{out.data(), 0, 1}, {{a.data(), 0, 1}, {b.data(), 0, 1}}, 1, std::ssize(a)});
  return out;
}

template <class To, class From>
std::vector<double> run_widened(Loop loop, const std::vector<From>& a,
                                const std::vector<From>& b = {}) {
  std::vector<double> wide;
  for (const To value : run<To>(loop, a, b)) wide.push_back(convert<double>(value));
  return wide;
}

std::vector<Fn> functions_of(DType dtype) {
  std::vector<Fn> fns;
  for (size_t i = 0; i < kFns.size(); ++i) {
    if (kFns[i].accepts(dtype)) fns.push_back(static_cast<Fn>(i));
  }
  return fns;
}

TEST(Maths, EveryFloatFunctionHasAVectorLoopWithinItsBound) {
  const Operands<float> singles = {swept_floats(), swept_floats()};
  const Operands<float> pairs = swept_pairs();
  for (const Fn fn : functions_of(DType::f32)) {
    const auto& [a, b] = info(fn).arity == 1 ? singles : pairs;
    std::vector<double> exact(a.size());
    for (size_t i = 0; i < a.size(); ++i) exact[i] = compute(fn, double{a[i]}, double{b[i]});

    for (const KernelSet* kernels : available_kernels()) {
      SCOPED_TRACE(text("{} on {}", info(fn).name, kernels->name));
      const Loop loop = kernels->apply(fn, DType::f32);
      ASSERT_NE(loop, nullptr);
      const std::vector<double> found =
          info(fn).is_predicate ? run_widened<uint8_t>(loop, a, b) : run_widened<float>(loop, a, b);
      for (size_t i = 0; i < a.size(); ++i) {
        if (is_close(fn, a[i], b[i], exact[i], static_cast<float>(found[i]))) continue;
        ADD_FAILURE() << text("({}, {}) gives {}, not {}", a[i], b[i], found[i], exact[i]);
        break;
      }
    }
  }
}

TEST(Maths, PowersAndLogarithmsThatAFloatCanHoldAreExact) {
  using Floats = std::vector<float>;
  for (const KernelSet* kernels : available_kernels()) {
    SCOPED_TRACE(kernels->name);
    const auto apply = [&](Fn fn, const Floats& a, const Floats& b = {}) {
      return run<float>(kernels->apply(fn, DType::f32), a, b);
    };
    EXPECT_EQ(apply(Fn::pow, {3, -7, 10, 4095, 81, 2, 0.1F}, {2, 3, 10, 2, 0.25F, -149, 1}),
              (Floats{9, -343, 1e10F, 16'769'025, 3, 0x1p-149F, 0.1F}));
    EXPECT_EQ(apply(Fn::log10, {1, 10, 1000, 1e10F}), (Floats{0, 1, 3, 10}));
    EXPECT_EQ(apply(Fn::log2, {0x1p-149F, 0.5F, 8, 0x1p127F}), (Floats{-149, -1, 3, 127}));
    EXPECT_EQ(apply(Fn::exp, {0}), Floats{1});
  }
}

TEST(Maths, SaturatingFunctionsReachTheirLimitsAndNeverPassThem) {
  const std::vector<float> values = swept_floats();
  for (const KernelSet* kernels : available_kernels()) {
    for (const Fn fn : {Fn::tanh, Fn::erf, Fn::sigmoid, Fn::sin, Fn::cos}) {
      SCOPED_TRACE(text("{} on {}", info(fn).name, kernels->name));
      const Loop loop = kernels->apply(fn, DType::f32);
      EXPECT_TRUE(
          std::ranges::none_of(run<float>(loop, values), [](float y) { return std::abs(y) > 1; }));
      if (fn == Fn::sin || fn == Fn::cos) continue;
      EXPECT_EQ(run<float>(loop, std::vector{20.0F, kInfinity, -kInfinity}),
                (std::vector<float>{1, 1, fn == Fn::sigmoid ? 0.0F : -1.0F}));
    }
  }
}

template <class T>
void expect_exact_integers(DType dtype) {
  using Limits = std::numeric_limits<T>;
  const auto [a, b] =
      all_pairs<T>({Limits::min(), Limits::min() + 1, Limits::max() / 2 + 1, Limits::max(), 0, 1, 2,
                    7, 100, static_cast<T>(-1), static_cast<T>(-7)});
  for (const KernelSet* kernels : available_kernels()) {
    for (const Fn fn : functions_of(dtype)) {
      const auto read = [&](T x) { return dtype == DType::boolean ? static_cast<T>(x != 0) : x; };
      std::vector<T> exact;
      for (size_t i = 0; i < a.size(); ++i) exact.push_back(compute(fn, read(a[i]), read(b[i])));

      const Loop loop = apply_loop(*kernels, fn, dtype);
      const bool agrees = info(fn).is_predicate
                              ? std::ranges::equal(run<uint8_t>(loop, a, b), exact)
                              : run<T>(loop, a, b) == exact;
      EXPECT_TRUE(agrees) << text("{} of {} on {}", info(fn).name, dtype, kernels->name);
    }
  }
}

TEST(Maths, IntegerAndLogicalFunctionsAreExact) {
  expect_exact_integers<uint8_t>(DType::boolean);
  expect_exact_integers<int32_t>(DType::i32);
  expect_exact_integers<int64_t>(DType::i64);
}

template <class To, class From>
void expect_exact_cast(DType from, DType to, const std::vector<From>& values) {
  for (const KernelSet* kernels : available_kernels()) {
    const std::vector<double> found = run_widened<To>(cast_loop(*kernels, from, to), values);
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_same(found[i], convert<double>(convert<To>(values[i])))) continue;
      FAIL() << text("{} as {} on {} gives {}", convert<double>(values[i]), to, kernels->name,
                     found[i]);
    }
  }
}

/// Every value of a narrow float, and the floats at and beside each tie between two of them.
template <class Narrow>
void expect_exact_rounding(DType dtype, float overflow_tie) {
  std::vector<Narrow> all;
  std::vector<float> values = special_floats();
  values.push_back(std::bit_cast<float>(0x7fff'ffff));  // A NaN that rounding would carry out of.
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    all.push_back(std::bit_cast<Narrow>(static_cast<uint16_t>(bits)));
    const auto x = static_cast<float>(all.back());
    const auto next = static_cast<float>(std::bit_cast<Narrow>(static_cast<uint16_t>(bits + 1)));
    const float tie = std::isinf(next) ? std::copysign(overflow_tie, x) : x + (next - x) / 2;
    values.insert(values.end(), {x, std::nextafter(tie, x), tie, std::nextafter(tie, next)});
  }
  expect_exact_cast<float>(dtype, DType::f32, all);
  expect_exact_cast<Narrow>(DType::f32, dtype, values);
  for (const KernelSet* kernels : available_kernels()) {
    const std::vector<float> marked = run<float>(mark_loop(*kernels, dtype), values);
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_same(marked[i], static_cast<float>(Narrow(values[i])))) continue;
      FAIL() << text("{} marked on {} gives {}", values[i], kernels->name, marked[i]);
    }
  }
}

TEST(Casts, RoundToF16ToNearestEven) { expect_exact_rounding<Half>(DType::f16, 65520); }
TEST(Casts, RoundToBf16ToNearestEven) { expect_exact_rounding<BFloat16>(DType::bf16, 0x1.ffp127F); }

TEST(Casts, FromFloatsTruncateAndSaturate) {
  const std::vector<float> values = swept_floats();
  expect_exact_cast<int32_t>(DType::f32, DType::i32, values);
  expect_exact_cast<uint8_t>(DType::f32, DType::u8, values);
  expect_exact_cast<Bool>(DType::f32, DType::boolean, values);
}

TEST(Casts, ToFloatsRoundToNearest) {
  std::vector<int32_t> integers = {INT32_MIN, INT32_MAX, (1 << 24) + 1, (1 << 24) + 3};
  std::vector<uint8_t> bytes;
  std::vector<Bool> booleans;
  for (uint32_t i = 0; i < 256; ++i) {
    integers.push_back(static_cast<int32_t>(i * 0x0101'0101));
    bytes.push_back(static_cast<uint8_t>(i));
    booleans.push_back({bytes.back()});
  }
  expect_exact_cast<float>(DType::i32, DType::f32, integers);
  expect_exact_cast<float>(DType::u8, DType::f32, bytes);
  expect_exact_cast<float>(DType::boolean, DType::f32, booleans);
}

/// Runs `loop` on two rows of every length up to three of the widest vectors, with each way that
/// its operands can repeat. Every element must be what it is alone, and nothing else be written.
void expect_position_is_irrelevant(Loop loop, size_t arity, DType from, DType to) {
  constexpr int64_t kPitch = 3 * kMaxLanes + 3;
  constexpr int64_t kRows = 2;
  constexpr uint8_t kGuard = 0xa5;
  const int64_t width = size_of(to);

  // Ordinary values, among a few that leave the usual path and must not take their neighbours.
  std::vector<uint8_t> in((kRows + 1) * kPitch * size_of(from));
  for (int64_t i = 0; i < (kRows + 1) * kPitch; ++i) {
    write_as(from, in.data(), i, i % 11 == 7 ? 3e9 : static_cast<double>(i * 7 % 23 - 8) * 0.37);
  }
  const auto operand = [&](int64_t start, int64_t step) {
    return Block{in.data() + start * size_of(from), kPitch, step};
  };

  for (const auto& [left, right] : {std::pair{1, 1}, {1, 0}, {0, 1}}) {
    if (arity == 1 && left != right) continue;
    std::vector<uint8_t> alone(kRows * kPitch * width);
    for (int64_t i = 0; i < kRows * kPitch; ++i) {
      const int64_t start = i - i % kPitch;
      loop({{&alone[i * width], 0, 1},
            {operand(left ? i : start, 1), operand(kPitch + (right ? i : start), 1)},
            1,
            1});
    }
    for (int64_t columns = 0; columns < kPitch; ++columns) {
      std::vector<uint8_t> expected((kRows + 1) * kPitch * width, kGuard);
      std::vector<uint8_t> found = expected;
      for (int64_t row = 0; row < kRows; ++row) {
        std::copy_n(&alone[row * kPitch * width], columns * width,
                    &expected[(row * kPitch + 1) * width]);
      }
      loop(
          {{&found[width], kPitch, 1}, {operand(0, left), operand(kPitch, right)}, kRows, columns});
      ASSERT_EQ(found, expected) << text("{} columns, steps {} and {}", columns, left, right);
    }
  }
}

TEST(Loops, GiveAnElementTheSameBitsAnywhereAndStayInBounds) {
  using enum DType;
  for (const KernelSet* kernels : available_kernels()) {
    for (const DType dtype : {f32, i32, i64, boolean}) {
      for (const Fn fn : functions_of(dtype)) {
        SCOPED_TRACE(text("{} of {} on {}", info(fn).name, dtype, kernels->name));
        expect_position_is_irrelevant(apply_loop(*kernels, fn, dtype), info(fn).arity, dtype,
                                      info(fn).is_predicate ? boolean : dtype);
      }
    }
    for (const DType other : {boolean, u8, i32, f16, bf16, f32}) {
      SCOPED_TRACE(text("between f32 and {} on {}", other, kernels->name));
      expect_position_is_irrelevant(cast_loop(*kernels, f32, other), 1, f32, other);
      expect_position_is_irrelevant(cast_loop(*kernels, other, f32), 1, other, f32);
      if (is_narrow(other)) expect_position_is_irrelevant(mark_loop(*kernels, other), 1, f32, f32);
    }
  }
}

}  // namespace
}  // namespace pippin::cpu
