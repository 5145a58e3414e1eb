// The text form, the type rules and the verifier.

#include "ir/printer.h"
#include "ir/verifier.h"
#include "ops/ops.h"
#include "support/models.h"
#include "support/random_graph.h"

namespace pippin::test {
namespace {

TEST(TextForm, ReadsBackAsItWasPrinted) {
  const std::string printed = R"(%0 = input(name="a \"b\"\n", type=f32[n, "the length"])
%1 = constant(value=f32[5]{0.1, -0, inf, nan, 1e-45})
%2 = constant(value=u64[1]{18446744073709551615})
%3 = constant(value=bool[2, 0]{})
%4 = reduce(%0, kind=max, axes=[1]) : f32[n, 1]
%5 = layer_norm(%4, axes=[0, 1], epsilon=1e-05) : f32[n, 1]
require 2*n - 1 <= 512 "the table has 512 rows"
output "y:0" = %5
)";
  EXPECT_EQ(to_string(parse(printed)), printed);
}

TEST(TextForm, HoldsAnyGraph) {
  for (const Menu menu : {Menu::exact, Menu::elementwise, Menu::layers}) {
    for (uint64_t seed = 0; seed < 100; ++seed) {
      const std::string printed = to_string(random_graph(menu, seed).graph);
      if (printed.find("{...}") != std::string::npos) continue;
      // Type rules state their requirements again, in an order of their own.
      const auto nodes = [](const std::string& all) {
        return all.substr(0, all.find("\nrequire"));
      };
      ASSERT_EQ(nodes(to_string(parse(printed))), nodes(printed));
    }
  }
}

TEST(TextForm, ErrorsSayWhereAndWhat) {
  const std::pair<const char*, const char*> cases[] = {
      {"%y = frobnicate(%x)", "there is no op \"frobnicate\""},
      {"%y = neg(%z)", "%z is not defined"},
      {"%x = neg(%x)", "%x is defined twice"},
      {"%y = neg(%x) : f32[3]", "%y has the type f32[2], not f32[3]"},
      {"%y = neg(%x, axis=0)", "neg has no attribute \"axis\""},
      {"%y = neg(%x", "expected \")\""},
      {"%y = neg(%x) more", "expected the end of the line, but found \"more\""},
      {"%y = cast(%x, to=f8)", "there is no element type \"f8\""},
      {"%y = reduce(%x, kind=median)", "expected one of sum, product, min, max"},
      {"%y = constant(value=f32[3]{1, 2})", "expected 3 values, but found 2"},
      {"%y = iota(size=99999999999999999999)", "expected a number"},
      {"%y = iota(size=gcd(n, 2))", "there is no function \"gcd\""},
      {"output \"y = %x", "the line ends inside quotes"},
      {"require n < 3 \"\"", "expected one of == <= ~>"},
  };
  for (const auto& [line, words] : cases) {
    const std::string source = text("%x = input(name=x, type=f32[2]) # A comment.\n\n{}", line);
    EXPECT_THAT([&] { parse(source); }, fails_with(text("line 3: {}", words)));
  }
}

TEST(TypeRules, RefuseWhatHasNoMeaning) {
  const std::string inputs =
      "%a = input(name=a, type=f32[2, 3]); %b = input(name=b, type=f32[4]);"
      "%h = input(name=h, type=f16[3]); %i = input(name=i, type=i32[3]);"
      "%x = input(name=x, type=f32[1, 4, 5]); %w = input(name=w, type=f32[3, 2, 6]);";
  const std::pair<const char*, const char*> cases[] = {
      {"add(%a, %b)", "add: the shapes do not broadcast, given f32[2, 3] and f32[4]"},
      {"add(%a, %i)", "the element types differ"},
      {"add(%a)", "the number of operands is wrong"},
      {"add(%h, %h)", "not defined for this element type"},
      {"exp(%i)", "not defined for this element type"},
      {"select(%a, %a, %a)", "the condition is not a bool"},
      {"select(%a)", "cannot take 1 operands"},
      {"mark(%a, as=f32)", "only f32 is marked"},
      {"input(name=c, type=f32[-1])", "negative size"},
      {"reshape(%a, shape=[4, 2])", "the elements do not fill [4, 2]"},
      {"reshape(%a, shape=[-2, -3])", "a size is negative"},
      {"reshape(%b, shape=[4, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1])", "at most 12"},
      {"broadcast(%b, shape=[4294967296, 4294967296, 4])", "more than 2^48 elements"},
      {"broadcast(%a, shape=[3])", "the shapes do not broadcast"},
      {"transpose(%a, order=[0, 0])", "is not an order of the axes"},
      {"slice(%b, start=2, size=3)", "the slice is out of range"},
      {"slice(%b, start=1, size=3, step=-1)", "the slice is out of range"},
      {"slice(%b, size=1, step=0)", "the step is zero"},
      {"windows(%b, size=3, dilation=2)", "the window is larger than the axis"},
      {"concat(%a, %b)", "the parts differ off the axis"},
      {"gather(%a, %b)", "the indices are not integers"},
      {"reduce(%a, axes=[2])", "there is no axis 2"},
      {"reduce(%a, axes=[1, 1])", "an axis is repeated"},
      {"softmax(%i)", "expected f32 or f64"},
      {"matmul(%a, %a)", "the inner sizes differ"},
      {"matmul(%a, %b)", "expected matrices"},
      {"conv(%x, %w)", "one entry for each spatial axis"},
      {"conv(%x, %w, strides=[0], dilations=[1], before=[1], after=[0])", "from 1 to 2^31"},
      {"conv(%x, %w, strides=[1], dilations=[1], before=[0], after=[0])", "window is larger"},
      {"conv(%x, %w, strides=[1], dilations=[1], before=[1], after=[0])", "number of channels"},
      {"conv(%x, %w, strides=[1], dilations=[1], before=[1], after=[0], groups=2)", "not divide"},
      {"attention(%a, %x, %x)", "queries and keys differ in size"},
      {"rope(%b, %b, %b, width=3)", "the width must be even"},
  };
  for (const auto& [call, words] : cases) {
    const std::string source = text("{}%y = {}", inputs, call);
    EXPECT_THAT([&] { parse(source); }, fails_with(words)) << call;
  }
}

TEST(TypeRules, LeaveToTheRunWhatTheyCannotProve) {
  const Graph graph = parse(
      "%a = input(name=a, type=f32[n]); %b = input(name=b, type=f32[m]); %sum = add(%a, %b);"
      "output y = %sum");
  expect_like_reference(graph, kSameBits, {{"n", 1}, {"m", 3}});
  expect_like_reference(graph, kSameBits, {{"n", 0}, {"m", 1}});
  const Tensors mismatched = random_inputs(graph, {{"n", 2}, {"m", 3}});
  EXPECT_THAT([&] { run(graph, mismatched); },
              fails_with("add \"sum\": the shapes do not broadcast"));
}

TEST(Verifier, RefusesAGraphThatCannotRun) {
  EXPECT_THAT([] { verify(parse("%x = input(name=x)")); }, fails_with("no outputs"));
  EXPECT_THAT([] { verify(parse("%x = input(name=a); %y = input(name=a); output y = %y")); },
              fails_with("two inputs are called \"a\""));
  EXPECT_THAT([] { verify(parse("%x = input(name=a); output y = %x; output y = %x")); },
              fails_with("two outputs are called \"y\""));
  EXPECT_THAT([] { verify(parse("%y = iota(size=n); output y = %y")); },
              fails_with("%0 = iota: no input gives the size n"));
  EXPECT_THAT([] { verify(parse("%y = iota(size=1); require n <= 3 a; output y = %y")); },
              fails_with("no input gives the size n"));
}

TEST(Verifier, RefusesAConstantOutsideItsStorage) {
  Literal literal = Literal::of(floats({2}, {1, 2}));
  literal.view.strides = {2};
  Graph graph;
  graph.output("y", graph.constant(literal));
  EXPECT_THAT([&] { verify(graph); }, fails_with("outside their storage"));
}

}  // namespace
}  // namespace pippin::test
