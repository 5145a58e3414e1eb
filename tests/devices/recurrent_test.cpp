// The recurrent kernel against the reference device, at the sizes where its tiles divide.

#include "ops/recurrent.h"

#include "ir/printer.h"
#include "ops/ops.h"
#include "support/models.h"

namespace pippin::test {
namespace {

const Recurrent kLayers[] = {
    {.cell = Cell::rnn, .candidate = Activation::relu},
    {.cell = Cell::gru, .places = {1, 0, 2}},
    {.cell = Cell::gru_reset_after, .places = {0, 2, 1}, .gate = Activation::hard_sigmoid},
    {.cell = Cell::lstm, .places = {0, 2, 1, 3}},
    {.cell = Cell::lstm, .places = {0, 1, 2, 3}, .output = Activation::linear, .clip = 0.5},
};

struct Sequences {
  int64_t steps;
  int64_t batch;
  int64_t units;
  DType weights;
  bool is_constant;
  bool has_terms;
};

Graph graph_of(const Recurrent& op, const Sequences& c) {
  Graph graph;
  Random random(c.units);
  const Extents shape{op.gates(), c.units, c.units};
  const Value weights = c.is_constant ? graph.constant(random_tensor(random, c.weights, shape))
                                      : graph.input("w", {c.weights, shape_of(shape)});
  std::vector<Value> operands{graph.input("x", {f32, {c.steps, c.batch, op.gates(), c.units}}),
                              transpose(widen(weights)),
                              graph.input("state", {f32, {op.parts(), c.batch, c.units}})};
  if (c.has_terms && op.cell != Cell::rnn)
    operands.push_back(graph.input("t", {f32, {3, c.units}}));
  graph.output("y", graph.add(op, operands));
  return graph;
}

TEST(RecurrentKernel, MatchesTheReferenceForEveryCell) {
  const Sequences cases[] = {
      {3, 1, 1, f32, true, true},   {2, 1, 200, f16, true, false}, {2, 50, 20, f32, true, true},
      {2, 7, 70, f32, false, true}, {0, 2, 3, f32, true, false},   {2, 0, 3, f32, false, false},
  };
  for (const Recurrent& op : kLayers) {
    for (const Sequences& c : cases) {
      SCOPED_TRACE(text("{}: {} steps of {} by {}", &op - kLayers, c.steps, c.batch, c.units));
      expect_like_reference(graph_of(op, c), {1e-4, 1e-5});
    }
  }
}

TEST(RecurrentKernel, PacksConstantWeightsAheadOfTime) {
  const auto steps = [](bool is_constant) {
    return steps_of(graph_of(kLayers[3], {2, 1, 64, f32, is_constant, false}));
  };
  EXPECT_THAT(steps(true), testing::ElementsAre("copy", "recurrent"));
  EXPECT_THAT(steps(false), testing::ElementsAre("copy", "pack", "recurrent"));
}

TEST(Recurrent, ReadsBackFromItsText) {
  for (const Recurrent& op : kLayers) {
    const std::string printed = to_string(graph_of(op, {2, 1, 3, f32, false, true}));
    EXPECT_EQ(to_string(parse(printed)), printed);
  }
}

}  // namespace
}  // namespace pippin::test
