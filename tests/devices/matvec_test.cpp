// Matmuls that read weights which change from run to run where they lie.

#include "ops/ops.h"
#include "support/models.h"

namespace pippin::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

Value next_input(Graph& graph, const Extents& shape) {
  return graph.input(text("x{}", graph.inputs().size()), {DType::f32, shape_of(shape)});
}

void expect_unpacked(const Graph& graph, int64_t depth) {
  EXPECT_THAT(steps_of(graph), ElementsAre("matvec"));
  expect_like_reference(graph, {1e-6 * static_cast<double>(depth + 4)});
}

TEST(Matvec, ReadsTheWeightsOfAFewRowsEitherWayRound) {
  Random random(1);
  for (int round = 0; round < 24; ++round) {
    const int64_t rows = random.pick({1, 1, 2, 5, 8});
    const int64_t depth = random.between(2, 70);
    const int64_t columns = round < 2 ? 1100 : random.between(9, 150);
    SCOPED_TRACE(text("{} x {} x {}", rows, depth, columns));
    Graph graph;
    const Value weights = round % 2 == 0 ? next_input(graph, {depth, columns})
                                         : transpose(next_input(graph, {columns, depth}));
    graph.output("y",
                 matmul(next_input(graph, {rows, depth}), weights) + next_input(graph, {columns}));
    expect_unpacked(graph, depth);
  }
}

TEST(Matvec, TakesManyRowsOfAFewColumns) {
  for (const Extents& sizes : {Extents{131, 45, 1}, Extents{70, 64, 5}, Extents{1, 200, 1}}) {
    Graph graph;
    const Value weights = transpose(next_input(graph, {sizes[2], sizes[1]}));
    graph.output("y", apply(Fn::tanh, matmul(next_input(graph, leading(sizes, 2)), weights)));
    expect_unpacked(graph, sizes[1]);
  }
}

TEST(Matvec, BroadcastsBatchesAndSharesAnEpilogueBetweenAPair) {
  Graph graph;
  const Value x = next_input(graph, {3, 1, 2, 37});
  const Value gate = matmul(x, next_input(graph, {4, 37, 21}));
  const Value up = matmul(x, transpose(next_input(graph, {4, 21, 37}), {0, 2, 1}));
  graph.output("y", apply(Fn::silu, gate) * up);
  expect_unpacked(graph, 4 * 37);
}

TEST(Matvec, LeavesManyRowsAndColumnsToThePackedProduct) {
  Graph graph;
  graph.output("y", matmul(next_input(graph, {40, 40}), next_input(graph, {40, 40})));
  EXPECT_THAT(steps_of(graph), Not(Contains("matvec")));
}

}  // namespace
}  // namespace pippin::test
