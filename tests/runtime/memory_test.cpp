// The arena, the weight store, and outputs that lie on inputs.

#include "base/memory.h"
#include "devices/cpu/packing.h"
#include "ops/ops.h"
#include "runtime/arena.h"
#include "runtime/weight_store.h"
#include "support/models.h"

namespace pippin::test {
namespace {

TEST(Arena, BuffersThatCoexistNeverOverlap) {
  Random random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<Lifetime> buffers(random.below(30));
    for (Lifetime& buffer : buffers) {
      const auto first = static_cast<int>(random.below(20));
      buffer = {random.one_in(8) ? 0 : random.below(1000), first,
                first + static_cast<int>(random.below(5))};
    }
    const auto [offsets, bytes] = plan_arena(buffers);
    for (size_t a = 0; a < buffers.size(); ++a) {
      ASSERT_EQ(offsets[a] % kCacheLine, 0);
      ASSERT_LE(offsets[a] + buffers[a].bytes, bytes);
      for (size_t b = 0; b < a; ++b) {
        if (buffers[a].last < buffers[b].first || buffers[b].last < buffers[a].first) continue;
        ASSERT_GE(std::max(offsets[a], offsets[b]),
                  std::min(offsets[a] + buffers[a].bytes, offsets[b] + buffers[b].bytes));
      }
    }
  }
}

TEST(Arena, AChainNeedsOnlyTwoBuffers) {
  std::vector<Lifetime> buffers;
  for (int step = 0; step < 50; ++step) buffers.push_back({1024, step, step + 1});
  EXPECT_EQ(plan_arena(buffers).bytes, 2048);
}

TEST(WeightStore, PacksOnceForAsLongAsSomeoneHoldsTheResult) {
  const Literal source = Literal::of(floats({2, 2}, {1, 2, 3, 4}));
  Literal transposed = source;
  transposed.view.strides = {1, 2};
  int packs = 0;
  const auto packed = [&](const Literal& literal, const std::string& layout) {
    const PackRequest request{literal, layout, 16, [&](std::byte*) { ++packs; }};
    return packed_weights(std::array{request, request})[1];
  };

  auto held = packed(source, "rows");
  EXPECT_EQ(packed(source, "rows"), held);
  EXPECT_EQ(packs, 1);
  EXPECT_NE(packed(source, "columns"), held);
  EXPECT_NE(packed(transposed, "rows"), held);
  EXPECT_NE(packed(Literal::of(floats({2, 2}, {5, 6, 7, 8})), "rows"), held);
  held.reset();
  packed(source, "rows");
  EXPECT_EQ(packs, 5);
}

TEST(WeightStore, TwoModelsShareWeightsThatStayNarrow) {
  Random random(1);
  Graph graph;
  const Value weights = widen(graph.constant(random_tensor(random, DType::f16, {256, 128})));
  graph.output("y", matmul(graph.input("x", {DType::f32, {1, 128}}), transpose(weights)));
  const auto packed_for = [](const Executable& model) {
    const Value product = model.program().graph().outputs()[0].value;
    return cpu::pack_constants(std::array{cpu::plan_strips({cpu::best_kernels(), 1}, product)})[0];
  };

  const auto first = compile(graph);
  const cpu::PackedWeights packed = packed_for(*first);
  EXPECT_EQ(packed.packing.bytes(), 256 * 128 * 2);
  const int64_t holders = packed.data.use_count();
  const auto second = compile(graph);
  EXPECT_GT(packed.data.use_count(), holders);
  EXPECT_EQ(packed_for(*second).data, packed.data);
}

TEST(Aliasing, AnyOverlapGivesWhatSeparateBuffersWouldHold) {
  constexpr int64_t kSide = 70;
  constexpr int64_t kCount = kSide * kSide;
  const char* const bodies[] = {
      "%p = add(%a, %b); %q = sub(%a, %b)",
      "%p = reshape(%b, shape=[n, n]); %q = transpose(%a, order=[0, 1])",
      "%p = transpose(%a, order=[1, 0]); %q = neg(%p)",
      "%t = transpose(%a, order=[1, 0]); %p = add(%a, %t); %q = exp(%b)",
      "%r = slice(%a, size=1); %p = sub(%a, %r); %q = mul(%p, %b)",
      "%p = softmax(%a, axis=1); %q = layer_norm(%b, axes=[0])",
      "%m = matmul(%a, %b); %p = add(%m, %a); %q = neg(%m)",
      "%m = matmul(%b, %b); %p = add(%m, %a); %q = mul(%m, %a)",
      "%p = attention(%a, %b, %a); %q = neg(%b)",
      ("%t = slice(%a, start=1, size=n - 1); %r = slice(%b, size=1); %p = concat(%t, %r);"
       "%q = concat(%r, %t)"),
  };
  // Where the outputs start in a buffer that holds a gap, then a, then b, then another gap.
  const std::pair<int64_t, int64_t> placements[] = {
      {kCount, 2 * kCount}, {2 * kCount, kCount}, {kCount - 1, 2 * kCount + 1},
      {kCount + kSide, 0},  {3 * kCount, kCount}, {2 * kCount, 3 * kCount}};
  for (const char* body : bodies) {
    const Graph graph =
        parse(text("%a = input(name=a, type=f32[n, n]); %b = input(name=b, type=f32[n, n]); {};"
                   "output p = %p; output q = %q",
                   body));
    const Tensors inputs = random_inputs(graph, {{"n", kSide}});
    const auto model = compile(graph);
    const Tensors expected = model->run(views_of(inputs));
    for (const auto& [p, q] : placements) {
      SCOPED_TRACE(text("{} at {} and {}", body, p, q));
      std::vector<float> memory(4 * kCount);
      const auto at = [&](int64_t start) {
        return TensorView(&memory[start], DType::f32, {kSide, kSide});
      };
      copy_elements(inputs[0], at(kCount));
      copy_elements(inputs[1], at(2 * kCount));
      model->run(std::array{at(kCount), at(2 * kCount)}, std::array{at(p), at(q)});
      EXPECT_TRUE(agree(at(p), expected[0], {1e-5}));
      EXPECT_TRUE(agree(at(q), expected[1], {1e-5}));
    }
  }
}

}  // namespace
}  // namespace pippin::test
