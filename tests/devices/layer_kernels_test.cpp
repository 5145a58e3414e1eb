// The FFT, moments and resampling kernels against the reference device.

#include "ir/printer.h"
#include "ops/axes.h"
#include "ops/fft.h"
#include "ops/moments.h"
#include "ops/ops.h"
#include "ops/resample.h"
#include "support/models.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

Graph graph_of(const Op& op, const Shape& shape) {
  Graph graph;
  graph.output("y", graph.add(op, {graph.input("x", {f32, shape})}));
  return graph;
}

TEST(FftKernel, MatchesTheReferenceByEveryMethod) {
  // Side by side, with every radix; as a matrix; and each of those as a convolution.
  const std::pair<int64_t, int64_t> cases[] = {{17, 1},  {33, 16}, {3, 2 * 11 * 13}, {5, 3 * 5 * 7},
                                               {2, 800}, {18, 19}, {1, 131},         {0, 4}};
  uint64_t turn = 0;
  for (const auto& [rows, length] : cases) {
    for (const auto kind :
         {Fft::Kind::forward, Fft::Kind::inverse, Fft::Kind::from_real, Fft::Kind::to_real}) {
      const GpuSample on_gpus(turn++, 9);
      const Fft op{kind, length, Fft::Divisor::root_of_length};
      const Graph graph =
          graph_of(op, {rows, op.points_in(), kind == Fft::Kind::from_real ? 1 : 2});
      SCOPED_TRACE(to_string(graph));
      expect_like_reference(graph, {1e-5, 1e-5});
    }
  }
}

Value group_norm(Value x, int64_t groups) {
  const Shape grouped{x.dim(0), groups, floor_div(x.dim(1), groups), x.dim(2)};
  return reshape(layer_norm(reshape(x, grouped), {2, 3}, 1e-5), x.shape());
}

TEST(Moments, MeanOnTheReferenceDeviceWhatAGroupNormDoes) {
  Graph graph;
  const Value x = graph.input("x", {f32, {2, 6, 5}});
  graph.output("gap", standardised(x, graph.add(Moments{3, 1e-5}, {x})) - group_norm(x, 3));
  const Tensor gap = run_reference(graph, random_inputs(graph))[0];
  EXPECT_THAT(elements_of<float>(gap), testing::Each(testing::FloatNear(0, 1e-6)));
}

TEST(MomentsKernel, MatchesTheReferenceInEitherLayout) {
  const std::pair<Extents, int64_t> cases[] = {{{2, 6, 5}, 3},    {{1, 83, 300}, 1},
                                               {{2, 2, 4200}, 2}, {{1, 300, 2}, 100},
                                               {{2, 1, 70}, 1},   {{0, 4, 3}, 2}};
  uint64_t turn = 0;
  for (const auto& [shape, groups] : cases) {
    const GpuSample on_gpus(turn++, 6);
    Graph graph;
    const Value planes = graph.input("planes", {f32, shape_of(shape)});
    const Value pixels = graph.input("pixels", {f32, {shape[0], shape[2], shape[1]}});
    graph.output("a", group_norm(planes, groups));
    graph.output("b", group_norm(move_axis(pixels, -1, 1), groups));
    SCOPED_TRACE(to_string(shape));
    expect_like_reference(graph, {1e-5, 1e-5});
  }
}

TEST(GroupNorms, AreOnlyThoseOverAllOfAnImagesPixels) {
  const auto steps = [](const Shape& shape, const Axes& axes) {
    return steps_of(graph_of(LayerNorm{axes, 1e-5}, shape));
  };
  EXPECT_THAT(steps({2, 3, 4, 5}, {2, 3}),
              testing::ElementsAre("moments", "moments", "elementwise"));
  EXPECT_THAT(steps({2, 3, 4, 5}, {3}), testing::ElementsAre("rows"));
  EXPECT_THAT(steps({2, 3, 4}, {2}), testing::ElementsAre("rows"));
}

TEST(GroupNorms, MoveOnlyWhatIsTheSameForAWholeGroupToTheChannels) {
  uint64_t turn = 0;
  for (const Shape& gain : {Shape{3, 1}, Shape{1, 1}, Shape{3}, Shape{2, 3, 1}, Shape{2, 1, 1}}) {
    const GpuSample on_gpus(turn++, 5);
    Graph graph;
    const Value x = graph.input("x", {f32, {2, 9, 1}});
    const Value y = layer_norm(reshape(x, {2, 3, 3}), {2}, 1e-2) * graph.input("gain", {f32, gain});
    graph.output("y", reshape(y, x.shape()));
    expect_like_reference(graph, {1e-5, 1e-5});
  }
}

TEST(ResampleKernel, MatchesTheReferenceAlongEveryAxis) {
  const Shape shape{3, 11, 37};
  uint64_t turn = 0;
  for (const int axis : {0, 1, 2}) {
    for (const int64_t count : {0, 2, 25}) {
      for (const auto& [is_cubic, antialias] :
           {std::pair{false, false}, {true, false}, {false, true}}) {
        const GpuSample on_gpus(turn++, 8);
        const Dim& size = shape[axis];
        const Resample op{axis,     count, size - count,           size * 2, count * 2,
                          is_cubic, -0.75, antialias && count > 0, antialias};
        const Graph graph = graph_of(op, shape);
        SCOPED_TRACE(to_string(graph));
        expect_like_reference(graph, {1e-5, 1e-5});
      }
    }
  }
}

TEST(LayerOps, ReadBackFromTheirText) {
  const Op ops[] = {Fft{Fft::Kind::to_real, 7, Fft::Divisor::length}, Moments{2, 0.5},
                    Resample{1, 5, -1, 8, 10, true, -0.5, true, true}};
  for (const Op& op : ops) {
    const std::string printed = to_string(graph_of(op, {3, 4, 2}));
    EXPECT_EQ(to_string(parse(printed)), printed);
  }
}

}  // namespace
}  // namespace pippin::test
