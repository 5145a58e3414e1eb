#include "support/models.h"

#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"
#include "devices/reference/reference_device.h"
#include "ir/parser.h"
#include "ops/ops.h"
#include "runtime/session.h"
#include "support/graph_copy.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

Tensors copies_of(const std::vector<TensorView>& views) {
  Tensors copies;
  for (const TensorView& view : views) copies.push_back(Tensor::copy_of(view));
  return copies;
}

/// The inputs are still there, to give the symbols their values, but nothing reads them.
Graph with_constant_inputs(const Graph& graph, const Tensors& inputs) {
  auto next = inputs.begin();
  return rewrite(graph, [&](Value value) {
    return value.as<Input>() ? value.graph().constant(*next++) : Value();
  });
}

}  // namespace

Graph parse(std::string source) {
  std::replace(source.begin(), source.end(), ';', '\n');
  return parse_graph(source, all_ops());
}

const Device& reference_device() {
  static const auto device = make_reference_device();
  return *device;
}

const Device& cpu_device() {
  static const auto device = make_cpu_device(cpu::best_kernels(), 1);
  return *device;
}

std::shared_ptr<const Executable> compile(const Graph& graph, const Device& device,
                                          CompileOptions options) {
  return std::make_shared<Executable>("", ImportedModel{copy_of(graph)}, device, options);
}

Tensors run(const Graph& graph, const Tensors& inputs, const Device& device,
            CompileOptions options) {
  return compile(graph, device, options)->run(views_of(inputs));
}

Tensors random_inputs(const Graph& graph, const Bindings& sizes) {
  Random random(graph.size());
  Tensors inputs;
  for (const Value input : graph.inputs()) {
    inputs.push_back(random_tensor(random, input.dtype(), evaluate(input.shape(), sizes)));
  }
  return inputs;
}

std::vector<std::string> steps_of(const Graph& graph, const Bindings& sizes) {
  const auto model = compile(graph);
  const Tensors inputs = random_inputs(graph, sizes);
  const Tensors outputs = model->run(views_of(inputs));
  std::vector<std::string> steps;
  Session(*model).run(views_of(inputs), views_of(outputs),
                      [&](const Step& step, const Frame&) { steps.emplace_back(step.kernel); });
  return steps;
}

Tensors run_scattered(const Executable& model, const Tensors& inputs, Random& random) {
  std::vector<Scattered> buffers;
  std::vector<TensorView> from;
  std::vector<TensorView> to;
  for (const Tensor& input : inputs) from.push_back(buffers.emplace_back(random, input).view());
  for (const Extents& shape : model.output_shapes(from)) {
    to.push_back(buffers.emplace_back(random, model.outputs[to.size()].dtype, shape).view());
  }
  model.run(from, to);
  for (const Scattered& buffer : buffers) EXPECT_TRUE(buffer.guards_are_intact());
  EXPECT_TRUE(agree(copies_of(from), inputs)) << "an input was written to";
  return copies_of(to);
}

Tensors run_aliased(const Executable& model, const Tensors& inputs, Random& random) {
  constexpr int64_t kShift = 8;
  Tensors buffers;
  std::vector<TensorView> from = views_of(inputs);
  std::vector<TensorView> to;
  Axes spare = random.permutation(inputs.size());
  for (const Extents& shape : model.output_shapes(from)) {
    const DType dtype = model.outputs[to.size()].dtype;
    auto victim = std::find_if(spare.begin(), spare.end(), [&](int i) {
      return inputs[i].shape() == shape && size_of(inputs[i].dtype()) == size_of(dtype);
    });
    if (victim == spare.end()) victim = spare.begin();
    const int64_t input_bytes = spare.empty() ? 0 : inputs[*victim].byte_count();
    const int64_t bytes = std::max(input_bytes, element_count(shape) * size_of(dtype)) + kShift;
    auto* memory = buffers.emplace_back(DType::u8, Extents{bytes}).data<char>();
    const auto somewhere = [&] { return memory + (random.one_in(6) ? kShift : 0); };
    to.emplace_back(somewhere(), dtype, shape);
    if (spare.empty()) continue;
    from[*victim].data = somewhere();
    copy_elements(inputs[*victim], from[*victim]);
    spare.erase(victim);
  }
  model.run(from, to);
  return copies_of(to);
}

void expect_on_cpu(const Graph& graph, const Tensors& inputs, const Tensors& expected,
                   Tolerance tolerance, CompileOptions options, uint64_t seed) {
  Random random(seed);
  for (const cpu::KernelSet* kernels : cpu::available_kernels()) {
    SCOPED_TRACE(text("{}, passes {}", kernels->name, options.optimise ? "on" : "off"));
    const auto on_threads = [&](int threads) {
      return compile(graph, *make_cpu_device(*kernels, threads), options);
    };
    const Tensors alone = on_threads(1)->run(views_of(inputs));
    ASSERT_TRUE(agree(alone, expected, tolerance));
    const auto pair = on_threads(2);
    const auto trio = on_threads(3);
    ASSERT_TRUE(agree(pair->run(views_of(inputs)), alone)) << "on 2 threads";
    ASSERT_TRUE(agree(trio->run(views_of(inputs)), alone)) << "on 3 threads";
    ASSERT_TRUE(agree(run_scattered(*pair, inputs, random), expected, tolerance));
    ASSERT_TRUE(agree(run_aliased(*pair, inputs, random), expected, tolerance));
  }
  expect_on_gpus(graph, inputs, expected, tolerance, options, seed);
}

void expect_like_reference(const Graph& graph, Tolerance tolerance, const Bindings& sizes) {
  const Tensors inputs = random_inputs(graph, sizes);
  expect_on_cpu(graph, inputs, run_reference(graph, inputs), tolerance);
}

void expect_everywhere(const Graph& graph, const Tensors& inputs, const Tensors& expected,
                       Tolerance tolerance) {
  const Graph constant = with_constant_inputs(graph, inputs);
  for (const Graph* form : {&graph, &constant}) {
    SCOPED_TRACE(form == &graph ? "fed" : "constant");
    for (const CompileOptions options : {kPassesOn, kPassesOff}) {
      EXPECT_TRUE(agree(run(*form, inputs, reference_device(), options), expected, tolerance));
      expect_on_cpu(*form, inputs, expected, tolerance, options);
    }
  }
}

}  // namespace pippin::test
