// The kernels that take indices or find them, against the reference device, at sizes that are cut
// into several tasks.

#include "ops/indexing.h"

#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/random.h"
#include "ops/suppression.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

Tensor random_indices(Random& random, DType dtype, const Extents& shape, int64_t length) {
  std::vector<int64_t> values(element_count(shape));
  for (int64_t& value : values) value = random.between(-length, length - 1);
  return integers(shape, values, dtype);
}

void expect_same_bits(const Graph& graph, const Tensors& inputs) {
  expect_on_cpu(graph, inputs, run_reference(graph, inputs), kSameBits);
}

TEST(FlatIndexKernel, BroadcastsIndicesOfAnyType) {
  Graph graph;
  const Value rows = graph.input("rows", {i8, {90, 1}});
  const Value columns = graph.input("columns", {i32, {77}});
  const Value depth = graph.input("depth", {i64, {}});
  graph.output("all", flat_index({rows, columns, depth}, {100, 9, 3}, Negative::from_end));
  graph.output("one", flat_index({depth}, {3}, Negative::from_end));
  Random random(1);
  expect_same_bits(graph, {random_indices(random, i8, {90, 1}, 100),
                           random_indices(random, i32, {77}, 9), integers({}, {-1})});
}

TEST(FlatIndexKernel, DoesNotTakeAHugeUnsignedIndexForANegativeOne) {
  Graph graph;
  graph.output("y", flat_index({graph.input("i", {u64, {1}})}, {4}, Negative::from_end));
  std::vector devices = gpu_devices();
  devices.insert(devices.end(), {&cpu_device(), &reference_device()});
  for (const Device* device : devices) {
    EXPECT_THAT([&] { run(graph, {integers({1}, {-1}, u64)}, *device); },
                fails_with("18446744073709551615 is out of range"));
  }
}

TEST(ScatterKernel, AppliesRepeatedIndicesInOrder) {
  const std::tuple<Extents, int, Extents> cases[] = {{{7}, 0, {4, 5}},
                                                     {{3, 1500}, 0, {8}},
                                                     {{900, 4}, 1, {12}},
                                                     {{2, 3, 5}, 1, {}},
                                                     {{3, 2}, 0, {0}}};
  for (const auto& [shape, axis, picks] : cases) {
    for (const auto& [dtype, mode] : {std::pair{f32, Update::sub},
                                      {i32, Update::div},
                                      {f16, Update::replace},
                                      {i64, Update::max}}) {
      SCOPED_TRACE(text("{}{} by {}", dtype, shape, picks));
      Graph graph;
      const Value x = graph.input("x", {dtype, shape_of(shape)});
      const Value indices = graph.input("indices", {i32, shape_of(picks)});
      const Value updates = graph.input("updates", gather(x, indices, axis).type());
      graph.output("y", scatter(x, indices, updates, axis, mode));
      Random random(2);
      Tensors inputs = random_inputs(graph);
      inputs[1] = random_indices(random, i32, picks, shape[axis]);
      expect_same_bits(graph, inputs);
    }
  }
}

TEST(ArgSortKernel, OrdersTiesZerosAndNaNsAsTheReferenceDoes) {
  for (const DType dtype : {f32, f64, i8, i64, u64, boolean}) {
    SCOPED_TRACE(to_string(dtype));
    Graph graph;
    const Value x = graph.input("x", {dtype, {30, 300}});
    for (const Order order : {Order::ascending, Order::descending}) {
      for (const auto& [axis, count] :
           {std::pair{1, 0}, {1, 1}, {1, 7}, {1, 200}, {0, 1}, {0, 30}}) {
        graph.output(text("y{}", graph.size()), argsort(x, axis, order, count));
      }
    }
    Random random(3);
    expect_same_bits(graph, {awkward_tensor(random, dtype, {30, 300})});
  }
}

TEST(CumSumKernel, SumsAlongEachAxis) {
  for (const DType dtype : {f32, f64, i8, u64}) {
    for (const Extents& shape : {Extents{6, 5, 600}, {2, 0, 3}}) {
      Graph graph;
      const Value x = graph.input("x", {dtype, shape_of(shape)});
      for (const int axis : {0, 1, 2}) graph.output(text("y{}", axis), cumsum(x, axis));
      graph.output("back", cumsum(x, 1, {.exclusive = true, .reverse = true}));
      expect_like_reference(graph, kSameBits);
    }
  }
}

TEST(SuppressKernel, ChoosesTheBoxesThatTheReferenceDoes) {
  for (const auto& [boxes, count] : {std::pair{400, 500}, {400, 9}, {0, 2}, {5, 0}}) {
    Graph graph;
    graph.output("y", graph.add(Suppress{count}, {graph.input("corners", {f32, {3, boxes, 4}}),
                                                  graph.input("scores", {f32, {3, boxes}}),
                                                  graph.input("classes", {i64, {3, boxes}}),
                                                  scalar(graph, f32, 0.1)}));
    Random random(4);
    expect_same_bits(
        graph, {random_tensor(random, f32, {3, boxes, 4}), awkward_tensor(random, f32, {3, boxes}),
                random_indices(random, i64, {3, boxes}, 1)});
  }
}

TEST(UniformKernel, GivesEachElementItsNumberHoweverTheWorkIsCut) {
  Graph graph;
  graph.output("y", random_uniform(graph.input("key", {u64, {}}), {3, 4099}));
  expect_like_reference(graph, kSameBits);
}

}  // namespace
}  // namespace pippin::test
