#include "ir/dim.h"

#include "ops/views.h"
#include "support/models.h"

namespace pippin::test {
namespace {

const Dim n = Dim::symbol("n");
const Dim m = Dim::symbol("m");

/// A formula, and the number that plain arithmetic gives for it.
struct Worked {
  Dim dim;
  int64_t value;
};

Worked random_formula(Random& random, const Bindings& sizes, int depth) {
  if (depth == 0 || random.one_in(5)) {
    const Dim leaf = random.one_in(3) ? random.between(-4, 6) : random.pick({n, m});
    return {leaf, leaf.evaluate(sizes)};
  }
  const auto [a, x] = random_formula(random, sizes, depth - 1);
  const auto [b, y] = random_formula(random, sizes, depth - 1);
  switch (random.below(7)) {
    case 0: return {a - b, x - y};
    case 1: return {a * b, x * y};
    case 2: return {min(a, b), std::min(x, y)};
    case 3: return {max(a, b), std::max(x, y)};
    case 4:
      if (y == 0) break;
      return {floor_div(a, b), std::llround(std::floor(static_cast<double>(x) / y))};
    case 5:
      if (x < 0 || y < 0 || (x != y && x != 1 && y != 1)) break;
      return {broadcast(a, b), x == 1 ? y : x};
    default: break;
  }
  return {a + b, x + y};
}

TEST(Dim, NormalisingChangesNoValue) {
  Random random(1);
  for (int trial = 0; trial < 10'000; ++trial) {
    const Bindings sizes = {{"n", random.below(7)}, {"m", random.below(4)}};
    const auto [dim, value] = random_formula(random, sizes, 3);
    const auto [other, other_value] = random_formula(random, sizes, 2);
    SCOPED_TRACE(
        text("{} and {}, for n = {} and m = {}", dim, other, sizes.at("n"), sizes.at("m")));
    ASSERT_EQ(dim.evaluate(sizes), value);
    ASSERT_LE(dim.lower_bound(), value);
    ASSERT_GE(dim.upper_bound(), value);
    ASSERT_EQ(dim.substituted({{"n", sizes.at("n")}}).evaluate(sizes), value);
    ASSERT_TRUE(!provably_at_most(dim, other) || value <= other_value);
    ASSERT_TRUE(dim != other || value == other_value);
  }
}

TEST(Dim, ReadsBackWhatItPrints) {
  Random random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    const Dim dim = random_formula(random, {{"n", 1}, {"m", 2}}, 3).dim;
    const Graph graph = parse(text("%d = dims(values=[{}])", dim));
    ASSERT_EQ(to_string(std::get<Shape*>(graph.nodes()[0]->op.attributes().back().field)->at(0)),
              to_string(dim));
  }
}

TEST(Dim, ProvesWhatShapeArithmeticNeeds) {
  const std::pair<Dim, Dim> equal[] = {
      {(n + 1) * (m + 2), m * n + 2 * n + m + 2},
      {floor_div(n * m * 12, m * 4), n * 3},
      {floor_div(n + 2 - 3, 1) + 1, n},
      {floor_div(2 * n + 5, 2), n + 2},
      {floor_div(n - 1, 2) + 1, ceil_div(n, 2)},
      {min(n, n + 1), n},
      {max(n, 0), n},
      {min(min(n, 512), 512), min(512, n)},
      {broadcast(n, min(n, 512)), n},
      {broadcast(broadcast(n, m), n), broadcast(m, n)},
  };
  for (const auto& [a, b] : equal) EXPECT_EQ(to_string(a), to_string(b));
  EXPECT_NE(floor_div(n, 2) * 2, n);
  EXPECT_NE(min(n, 512), n);
}

TEST(Dim, ASymbolicSliceTakesWhatAFixedOneDoes) {
  const std::optional<Dim> bounds[] = {std::nullopt, 0, 2, -1, -3, INT64_MAX, INT64_MIN, m, m - 2};
  for (const auto& begin : bounds) {
    for (const auto& end : bounds) {
      for (const int64_t step : {1, 2, -1, -3}) {
        Graph graph;
        const Value part = slice(graph.input("x", {DType::f32, {n}}), 0, begin, end, step);
        for_each_index({5, 4}, [&](const Extents& at) {
          const Bindings sizes = {{"n", at[0]}, {"m", at[1]}};
          const auto fixed = [&](const std::optional<Dim>& bound) {
            return bound ? std::optional<Dim>(bound->evaluate(sizes)) : bound;
          };
          Graph plain;
          const Value x = plain.input("x", {DType::f32, {at[0]}});
          EXPECT_EQ(part.dim(0).evaluate(sizes),
                    slice(x, 0, fixed(begin), fixed(end), step).dim(0).value());
          for (const Requirement& requirement : graph.requirements()) requirement.enforce(sizes);
        });
      }
    }
  }
}

TEST(Dim, RefusesOverflowAndRunawayFormulas) {
  EXPECT_THAT([] { (n * INT64_MAX).evaluate({{"n", 2}}); }, fails_with("overflows"));
  EXPECT_THAT([] { floor_div(INT64_MIN, -1); }, fails_with("overflows"));
  EXPECT_THAT([] { m.evaluate({}); }, fails_with("no input gives the size m"));
  EXPECT_THAT(
      [] {
        Dim dim = n;
        for (int i = 0; i < 100; ++i) dim = floor_div(dim + 1, dim + m);
      },
      fails_with("too complex"));
}

}  // namespace
}  // namespace pippin::test
