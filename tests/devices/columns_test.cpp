// Reductions down the columns of memory.

#include "ops/ops.h"
#include "support/models.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

using testing::Contains;

/// Statistics and a norm of x [batch, columns, length], which is fed with its axes in `order`.
Graph statistics(const Extents& shape, const std::vector<int64_t>& order) {
  Graph graph;
  Shape fed;
  for (const int64_t axis : order) fed.emplace_back(shape[axis]);
  const Value x = transpose(graph.input("x", {DType::f32, fed}), order);
  const Value centre = mean(x, {-1}, KeepDims::yes);
  const Value spread = mean((x - centre) * (x - centre), {-1}, KeepDims::yes);
  graph.output("spread", spread);
  graph.output("peak", reduce(Reduction::max, x * x, {-1}, KeepDims::yes));
  graph.output("norm", (x - centre) / (spread + 1));
  return graph;
}

TEST(ColumnsKernel, GivesTheBitsOfRows) {
  const Extents shapes[] = {{1, 8, 9000}, {3, 600, 5}, {2, 33, 131}, {1, 17, 4097}, {1, 130, 64}};
  for (const Extents& shape : shapes) {
    SCOPED_TRACE(text("{}", shape));
    const GpuSample sample(shape[1], 33);
    const Graph by_rows = statistics(shape, {0, 1, 2});
    const Graph by_columns = statistics(shape, {0, 2, 1});
    EXPECT_THAT(steps_of(by_rows), testing::Not(Contains("columns")));
    EXPECT_THAT(steps_of(by_columns), Contains("columns"));
    expect_like_reference(by_columns, {2e-6});

    const Tensors crossed = random_inputs(by_columns);
    Graph crossing;
    crossing.output("y", transpose(crossing.input("x", by_columns.inputs()[0].type())));
    EXPECT_TRUE(agree(run(by_columns, crossed), run(by_rows, run(crossing, crossed))));
  }
}

}  // namespace
}  // namespace pippin::test
