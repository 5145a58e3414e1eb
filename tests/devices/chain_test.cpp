#include <gtest/gtest.h>

#include "ops/ops.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

/// Cheap arithmetic on whole rows, single rows, single columns and numbers, in any order.
Graph random_arithmetic(Random& random, const Dim& rows, int64_t columns, bool by_rows) {
  constexpr std::array kFunctions = {Fn::add, Fn::sub, Fn::mul,  Fn::div, Fn::min,
                                     Fn::max, Fn::neg, Fn::sqrt, Fn::abs};
  Graph graph;
  std::vector<Value> values;
  for (const Shape& shape : {Shape{}, {columns}, {rows, 1}, {rows, 2 * columns}, {rows, columns}}) {
    values.push_back(graph.input(text("x{}", values.size()), {DType::f32, shape}));
  }
  const Value wide = by_rows ? -values[3] : values[3];
  values[3] = narrow(wide, 1, columns / 2, columns);

  const auto any = [&] {
    return random.one_in(2) ? values.back() : values[random.permutation(values.size())[0]];
  };
  for (int op = 0; op < 12; ++op) {
    const Fn fn = kFunctions[random.permutation(kFunctions.size())[0]];
    const Value first = any();
    values.push_back(info(fn).arity == 1 ? apply(fn, first) : apply(fn, first, any()));
    if (op == 11 || random.one_in(5)) graph.output(text("y{}", op), values.back());
  }
  return graph;
}

TEST(Chains, GiveTheBitsOfSeparateOps) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const GpuSample on_gpus(seed, 13);
    Random random(seed);
    const int64_t columns = std::array{32, 128, 384, 1024 + 37}[seed % 4];
    const Graph graph = random_arithmetic(random, seed % 5 == 0 ? 1 : 9, columns, seed % 3 == 0);
    const Tensors inputs = random_inputs(graph);
    expect_on_cpu(graph, inputs, run_reference(graph, inputs), kSameBits, kPassesOn, seed);
  }
}

}  // namespace
}  // namespace pippin::test
