// Each pass as text in and text out, and the near misses that it must leave alone.

#include "ir/printer.h"
#include "passes/passes.h"
#include "support/graph_copy.h"
#include "support/models.h"

namespace pippin::test {
namespace {

using Pass = std::function<Graph(Graph)>;

/// Nodes that end in `%y`, before and after a pass. Without `after`, nothing may change.
struct Case {
  std::string before;
  std::string after = before;
};

std::string number(std::string_view name, double value) {
  return text("%{} = constant(value=f32[]{{{}}});", name, value);
}

void expect_rewrites(const Pass& pass, const std::string& inputs, const std::vector<Case>& cases) {
  const auto graph_of = [&](const std::string& nodes) {
    return copy_of(parse(inputs + ";" + nodes + "; output y = %y"));
  };
  for (const auto& [before, after] : cases) {
    EXPECT_EQ(to_string(pass(graph_of(before))), to_string(graph_of(after))) << before;
  }
}

constexpr const char* kMatrix = "%x = input(name=x, type=f32[n, 4])";
constexpr const char* kSquare = "%x = input(name=x, type=f32[4, 4])";

TEST(DropMarks, KeepsAModelsOwnCasts) {
  expect_rewrites(drop_marks, kMatrix,
                  {{"%m = mark(%x, as=f16); %y = exp(%m)", "%y = exp(%x)"},
                   {"%h = cast(%x, to=f16); %y = cast(%h, to=f32)"}});
}

TEST(Simplify, FoldsConstantsAndShapeArithmetic) {
  expect_rewrites(
      simplify, kMatrix,
      {{number("a", 2) + "%b = mul(%a, %a); %y = add(%x, %b)", number("b", 4) + "%y = add(%x, %b)"},
       {"%s = dims(shape=[2], values=[n, 4]); %p = reduce(%s, kind=product, axes=[0]);"
        "%y = concat(%p, %s)",
        "%y = dims(shape=[3], values=[4*n, n, 4])"},
       {"%s = dims(shape=[2], values=[n, 4]); %i = constant(value=i64[]{-1}); %y = gather(%s, %i)",
        "%y = constant(value=i64[]{4})"},
       {number("a", 2) + "%y = broadcast(%a, shape=[4, 4])"},
       {"%s = dims(values=[n]); %c = constant(value=i64[]{3}); %y = less(%s, %c)"}});
}

TEST(Precompute, EvaluatesWhatTakesNoMoreMemoryThanItsConstants) {
  const std::string w = "%w = constant(value=f32[2, 2]{1, 2, 3, 4});";
  const std::string h = "%h = constant(value=f16[2]{1, 2}); %f = cast(%h, to=f32);";
  expect_rewrites(
      precompute_weights, kMatrix,
      {{w + number("c", 2) + "%y = mul(%w, %c)", "%y = constant(value=f32[2, 2]{2, 4, 6, 8})"},
       {w + "%s = reduce(%w, kind=sum, axes=[1]); %y = sub(%w, %s)",
        "%y = constant(value=f32[2, 2]{-2, -1, -4, -3})"},
       {w + "%t = transpose(%w, order=[1, 0]); %y = reshape(%t, shape=[4])",
        "%y = constant(value=f32[4]{1, 3, 2, 4})"},
       {h + "%g = constant(value=f16[1]{3}); %e = cast(%g, to=f32); %y = concat(%e, %f)",
        "%h = constant(value=f16[3]{3, 1, 2}); %y = cast(%h, to=f32)"}});
}

TEST(Precompute, LeavesViewsAndWhatWouldGrow) {
  const std::string w = "%w = constant(value=f32[4]{1, 2, 3, 4});";
  expect_rewrites(precompute_weights, kMatrix,
                  {{w + "%y = reshape(%w, shape=[2, 2])"},
                   {w + "%y = concat(%w, %w)"},
                   {w + "%v = constant(value=f32[3, 1]{1, 2, 3}); %y = mul(%v, %w)"},
                   {w + "%b = broadcast(%w, shape=[n, 4]); %y = exp(%b)"},
                   {w + "%y = mul(%x, %w)"},
                   {"%h = constant(value=f16[2]{1, 2}); %f = cast(%h, to=f32); %y = exp(%f)"}});
}

TEST(Simplify, RemovesOnlyWhatChangesNoValue) {
  expect_rewrites(
      simplify, kMatrix,
      {{number("c", 1) + "%a = mul(%c, %x); %b = div(%a, %c); %y = exp(%b)", "%y = exp(%x)"},
       {number("c", 2) + "%y = pow(%x, %c)", "%y = mul(%x, %x)"},
       {"%a = exp(%x); %b = exp(%x); %y = add(%a, %b)", "%a = exp(%x); %y = add(%a, %a)"},
       {"%a = transpose(%x, order=[1, 0]); %b = transpose(%a, order=[1, 0]); %y = exp(%b)",
        "%y = exp(%x)"},
       {"%a = reshape(%x, shape=[4*n]); %y = reshape(%a, shape=[n, 2, 2])",
        "%y = reshape(%x, shape=[n, 2, 2])"},
       {"%a = mark(%x, as=f16); %y = mark(%a, as=f16)", "%y = mark(%x, as=f16)"},
       {number("c", 0) + "%y = add(%x, %c)"},  // It turns -0 into 0.
       {number("c", 0) + "%y = mul(%x, %c)"},
       {number("c", 1) + "%y = div(%c, %x)"},
       {"%c = constant(value=f32[1, 1, 1]{1}); %y = mul(%x, %c)"},
       {"%y = slice(%x, axis=1, start=3, size=4, step=-1)"},
       {"%a = mark(%x, as=f16); %y = mark(%a, as=bf16)"},
       {"%a = softmax(%x, axis=0); %b = softmax(%x, axis=1); %y = add(%a, %b)"},
       {number("a", 0) + number("b", -0.0) + "%c = add(%x, %a); %y = mul(%c, %b)"}});
}

TEST(Simplify, PicksFromNarrowValuesBeforeWideningThem) {
  expect_rewrites(simplify, "%t = input(name=t, type=f16[9, 4]); %i = input(name=i, type=i32[n])",
                  {{"%w = cast(%t, to=f32); %y = gather(%w, %i)",
                    "%g = gather(%t, %i); %y = cast(%g, to=f32)"}});
}

TEST(Raise, FindsSoftmax) {
  const auto spelled = [](int peak_axis, int sum_axis, std::string_view of = "%e") {
    return text(
        "%m = reduce(%x, kind=max, axes=[{}]); %d = sub(%x, %m); %e = exp(%d);"
        "%s = reduce({}, kind=sum, axes=[{}]); %y = div(%e, %s)",
        peak_axis, of, sum_axis);
  };
  expect_rewrites(raise_composites, kSquare,
                  {{spelled(1, 1), "%y = softmax(%x, axis=1)"},
                   {spelled(0, 0), "%y = softmax(%x, axis=0)"},
                   {spelled(0, 1)},
                   {spelled(1, 1, "%d")}});
}

TEST(Raise, TakesThePeakOutOfALogSoftmaxsSum) {
  const auto uses_log1p = [](int peak_axis, std::string_view peak_of) {
    const Graph graph = raise_composites(parse(text(
        "{}; %n = neg(%x); %m = reduce({}, kind=max, axes=[{}]); %d = sub(%x, %m); %e = exp(%d);"
        "%s = reduce(%e, kind=sum, axes=[1]); %y = log(%s); output y = %y",
        kSquare, peak_of, peak_axis)));
    return graph.outputs()[0].value->op.name() == "log1p";
  };
  EXPECT_TRUE(uses_log1p(1, "%x"));
  EXPECT_FALSE(uses_log1p(0, "%x"));
  EXPECT_FALSE(uses_log1p(1, "%n"));
}

TEST(Raise, FindsTheNorms) {
  const auto rms = [](std::string_view x, double count, std::string_view square = "%q") {
    return number("n", count) + number("e", 0.5) +
           text(
               "%q = mul({0}, {0}); %h = mark(%q, as=f16); %s = reduce({1}, kind=sum, axes=[1]);"
               "%v = div(%s, %n); %u = add(%v, %e); %r = rsqrt(%u); %y = mul(%r, {0})",
               x, square);
  };
  const std::string centred =
      number("k", 4) + "%t = reduce(%x, kind=sum, axes=[1]); %m = div(%t, %k); %c = sub(%x, %m);";
  expect_rewrites(raise_composites, kSquare,
                  {{rms("%x", 4), "%y = rms_norm(%x, axes=[1], epsilon=0.5)"},
                   {centred + rms("%c", 4), "%y = layer_norm(%x, axes=[1], epsilon=0.5)"},
                   {rms("%x", 3)},
                   {rms("%x", 4, "%h")}});
}

TEST(Raise, FindsActivations) {
  const auto gelu = [](double root, double half) {
    return number("r", root) + number("o", 1) + number("h", half) +
           "%a = div(%x, %r); %e = erf(%a); %g = add(%e, %o); %p = mul(%x, %g); %y = mul(%p, %h)";
  };
  expect_rewrites(raise_composites, kMatrix,
                  {{gelu(1.4142135, 0.5), "%y = gelu(%x)"},
                   {gelu(1.41, 0.5)},
                   {gelu(1.4142135, 0.25)},
                   {"%s = sigmoid(%x); %y = mul(%s, %x)", "%y = silu(%x)"},
                   {"%n = neg(%x); %s = sigmoid(%n); %y = mul(%s, %x)"}});
}

TEST(Raise, FindsRope) {
  const auto spelled = [](std::string_view halves) {
    return text(
        "%a = slice(%x, axis=1, size=2); %b = slice(%x, axis=1, start=2, size=2); %n = neg(%b);"
        "%r = concat({}, axis=1); %p = mul(%x, %c); %q = mul(%r, %s); %y = add(%p, %q)",
        halves);
  };
  expect_rewrites(
      raise_composites,
      text("{}; %c = input(name=c, type=f32[4]); %s = input(name=s, type=f32[4])", kMatrix),
      {{spelled("%n, %a"), "%y = rope(%x, %c, %s, width=4)"},
       {spelled("%a, %n")},
       {spelled("%n, %b")}});
}

TEST(Raise, FindsAttention) {
  const auto spelled = [](int axis) {
    return number("c", 2) + text(
                                "%p = matmul(%x, %k); %s = div(%p, %c); %b = add(%k, %s);"
                                "%w = softmax(%b, axis={}); %y = matmul(%w, %x)",
                                axis);
  };
  expect_rewrites(
      raise_composites, text("{}; %k = input(name=k, type=f32[4, 4])", kSquare),
      {{spelled(1), "%t = transpose(%k, order=[1, 0]); %y = attention(%x, %t, %x, %k, scale=0.5)"},
       {spelled(0)}});
}

TEST(Raise, FindsAttentionThatClearsItsNaNs) {
  const auto spelled = [](double filling) {
    return number("c", filling) +
           "%p = matmul(%x, %x); %w = softmax(%p, axis=1); %e = equal(%w, %w);"
           "%n = logical_not(%e); %z = select(%n, %c, %w); %y = matmul(%z, %x)";
  };
  expect_rewrites(raise_composites, kSquare,
                  {{spelled(0),
                    "%t = transpose(%x, order=[1, 0]);"
                    "%y = attention(%x, %t, %x, zeros=nans)"},
                   {spelled(1)}});
}

TEST(Expand, DecomposesOnlyWhatIsNotSupported) {
  const auto without_softmax = [](Graph graph) {
    return expand(std::move(graph), [](Value node) { return node->op.name() != "softmax"; });
  };
  expect_rewrites(without_softmax, kMatrix, {{"%y = rms_norm(%x, axes=[1])"}});
  const Graph graph = parse(text("{}; %y = softmax(%x, axis=1); output y = %y", kMatrix));
  const Graph expanded = without_softmax(copy_of(graph));
  EXPECT_THAT(to_string(expanded), testing::Not(testing::HasSubstr("softmax")));
  EXPECT_EQ(describe(expanded.outputs()[0].value->origins), "softmax \"y\"");
}

}  // namespace
}  // namespace pippin::test
