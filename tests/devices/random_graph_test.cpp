// Seeded random graphs, fused, unfused and on the reference device. PIPPIN_TEST_SEEDS sets how many
// of each kind there are, and PIPPIN_TEST_FIRST_SEED where they start.

#include "support/random_graph.h"

#include <cstdlib>

#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"
#include "ir/printer.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

/// One scalar function on the same operands. `maths_test.cpp` holds each to a bound of its own.
constexpr Tolerance kOneFunction{1e-6, 1e-5};
/// A whole graph of layers, as a share of the largest magnitude anywhere in it, or of 1.
constexpr double kLayersError = 1e-5;
/// Odd, so that large graphs have their usual share.
constexpr uint64_t kGpuPeriod = 61;

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value ? std::stoull(value) : otherwise;
}

/// Stops at the first seed that fails, and shows its graph.
void for_each_sample(Menu menu, const std::function<void(const Sample&, uint64_t seed)>& body) {
  const uint64_t first = setting("PIPPIN_TEST_FIRST_SEED", 0);
  for (uint64_t seed = first; seed < first + setting("PIPPIN_TEST_SEEDS", 480); ++seed) {
    SCOPED_TRACE(text("seed {}", seed));
    const GpuSample on_gpus(seed, kGpuPeriod);
    const Sample sample = random_graph(menu, seed);
    EXPECT_NO_THROW(body(sample, seed));
    if (!testing::Test::HasFailure()) continue;
    std::vector<Extents> shapes;
    for (const Tensor& input : sample.inputs) shapes.push_back(input.shape());
    FAIL() << to_string(sample.graph) << "on inputs of " << joined(shapes);
  }
}

/// Runs one node as a graph of its own, given the values of all the nodes before it.
Tensor run_alone(const Sample& sample, Value node, const Tensors& values, const Device& device) {
  Graph graph;
  Tensors inputs = sample.inputs;  // They give the symbols their values.
  for (const Value input : sample.graph.inputs()) graph.add(input->op);
  std::vector<Value> operands;
  for (const Value operand : node->operands) {
    const Tensor& value = inputs.emplace_back(values[operand->id]);
    operands.push_back(
        graph.input(text("operand{}", inputs.size()), {value.dtype(), shape_of(value.shape())}));
  }
  graph.output("result", graph.add(node->op, operands));
  return run(graph, inputs, device, kPassesOff)[0];
}

/// The value of every node.
Tensors run_unfused(const Sample& sample, const Device& device) {
  Tensors values;
  auto input = sample.inputs.begin();
  for (const Value node : sample.graph.nodes()) {
    values.push_back(node.as<Input>() ? *input++ : run_alone(sample, node, values, device));
  }
  return values;
}

Tensors outputs_among(const Tensors& values, const Graph& graph) {
  Tensors outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(values[output.value->id]);
  return outputs;
}

TEST(RandomGraphs, OfExactOpsGiveTheReferencesBits) {
  for_each_sample(Menu::exact, [](const Sample& sample, uint64_t seed) {
    const auto& [graph, inputs] = sample;
    const Tensors expected = run_reference(graph, inputs);
    ASSERT_TRUE(agree(run(graph, inputs, reference_device(), kPassesOn), expected));
    ASSERT_TRUE(agree(outputs_among(run_unfused(sample, cpu_device()), graph), expected));
    expect_on_cpu(graph, inputs, expected, kSameBits, kPassesOff, seed);
    expect_on_cpu(graph, inputs, expected, kSameBits, kPassesOn, seed + 1);
  });
}

// A chain of these functions can magnify an error without limit, so it is each node, on the CPU's
// own operands, that is held to the reference.
TEST(RandomGraphs, OfElementwiseOpsGiveTheSameBitsFusedAndUnfused) {
  for_each_sample(Menu::elementwise, [](const Sample& sample, uint64_t seed) {
    const Graph& graph = sample.graph;
    const Tensors& inputs = sample.inputs;
    Random random(seed);
    const auto compare = [&](const Device& node_by_node, const Device& device) {
      const Tensors values = run_unfused(sample, node_by_node);
      for (const Value node : graph.nodes()) {
        if (!node->op.flags().elementwise) continue;
        const Tensor expected = run_alone(sample, node, values, reference_device());
        ASSERT_TRUE(agree(values[node->id], expected, kOneFunction)) << "in %" << node->id;
      }
      const Tensors unfused = outputs_among(values, graph);
      const auto fused = compile(graph, device, kPassesOff);
      ASSERT_TRUE(agree(fused->run(views_of(inputs)), unfused));
      ASSERT_TRUE(agree(run_scattered(*fused, inputs, random), unfused));
      ASSERT_TRUE(agree(run_aliased(*fused, inputs, random), unfused));
    };
    for (const cpu::KernelSet* kernels : cpu::available_kernels()) {
      SCOPED_TRACE(std::string(kernels->name));
      compare(*make_cpu_device(*kernels, 1),
              *make_cpu_device(*kernels, static_cast<int>(random.between(1, 3))));
    }
    for (const Device* gpu : gpu_devices()) compare(*gpu, *gpu);
  });
}

TEST(RandomGraphs, OfLayersStayCloseToTheReference) {
  for_each_sample(Menu::layers, [](const Sample& sample, uint64_t seed) {
    const auto& [graph, inputs] = sample;
    const Tensors values = run_unfused(sample, cpu_device());
    double largest = 1;
    for (const Tensor& value : values) {
      if (value.dtype() != DType::f32) continue;
      for (const float element : std::span(value.data<float>(), value.element_count())) {
        if (std::isfinite(element)) largest = std::max<double>(largest, std::abs(element));
      }
    }
    const Tolerance tolerance{kLayersError * largest};
    const Tensors expected = run_reference(graph, inputs);
    ASSERT_TRUE(agree(outputs_among(values, graph), expected, tolerance));
    expect_on_cpu(graph, inputs, expected, tolerance, kPassesOff, seed);
    expect_on_cpu(graph, inputs, expected, tolerance, kPassesOn, seed + 1);
  });
}

}  // namespace
}  // namespace pippin::test
