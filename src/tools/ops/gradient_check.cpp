#include "tools/ops/gradient_check.h"

#include <algorithm>
#include <cfloat>

#include "devices/reference/reference_device.h"
#include "ops/elementwise.h"
#include "passes/differentiate.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "runtime/executable.h"

namespace pippin {
namespace {

constexpr int kSamples = 6;
constexpr double kStep = 1e-6;
/// By this share, the slopes on either side of a smooth point may differ.
constexpr double kBend = 1e-3;

double tolerance_for(const Graph& graph) {
  const auto has = [&](DType dtype) {
    return std::ranges::count(graph.nodes(), dtype, &Value::dtype) > 0;
  };
  return has(DType::bf16) ? 0x1p-5 : has(DType::f16) ? 0x1p-8 : has(DType::f32) ? 2e-4 : 1e-6;
}

/// The same function, with all that follows from its float inputs in f64, and nothing rounded.
Graph in_doubles(const Graph& source) {
  std::vector<bool> varies(source.size());
  return rebuild(source, [&](Value node, Graph& graph, std::vector<Value> operands) {
    const auto* input = node.as<Input>();
    const auto is_varying = [&](Value x) -> bool { return varies[x->id]; };
    const bool follows = std::ranges::any_of(node->operands, is_varying);
    varies[node->id] = is_float(node.dtype()) && (input || follows);
    if (input && varies[node->id]) return graph.input(input->name, {DType::f64, node.shape()});
    if (varies[node->id] && (node.as<Cast>() || node.as<Mark>())) return operands[0];
    for (Value& operand : operands) {
      if (follows && is_float(operand.dtype())) operand = cast(operand, DType::f64);
    }
    return graph.add(node->op, std::move(operands));
  });
}

/// The sum of each float output times its cotangent, as a function of the float inputs.
class Differences {
 public:
  Differences(const Graph& graph, std::span<const TensorView> inputs,
              std::vector<std::vector<double>> cotangents)
      : executable_("", {in_doubles(graph)}, *device_, {.optimise = false}),
        cotangents_(std::move(cotangents)) {
    for (const TensorView& input : inputs) {
      inputs_.emplace_back(is_float(input.dtype) ? DType::f64 : input.dtype, input.shape);
      copy_elements(input, inputs_.back());
    }
    centre_ = outputs();
  }

  /// Over `side` steps. Outputs are subtracted before they are summed, so that the many that stay
  /// as they are add no error, even if they are infinite. NaN if one that moves overflows f32.
  double slope(size_t input, int64_t element, double side) {
    double& x = inputs_[input].data<double>()[element];
    const double before = std::exchange(x, x + side * kStep * std::max(std::abs(x), 1e-2));
    const std::vector<std::vector<double>> moved = outputs();
    const double step = std::exchange(x, before) - before;
    double change = 0;
    for (size_t i = 0; i < moved.size(); ++i) {
      for (size_t j = 0; j < moved[i].size(); ++j) {
        if (std::bit_cast<uint64_t>(moved[i][j]) == std::bit_cast<uint64_t>(centre_[i][j]))
          continue;
        if (std::abs(centre_[i][j]) > FLT_MAX) return NAN;
        change += (moved[i][j] - centre_[i][j]) * cotangents_[i][j];
      }
    }
    return change / step;
  }

 private:
  std::vector<std::vector<double>> outputs() const {
    std::vector<std::vector<double>> floats;
    for (const Tensor& y :
         executable_.run(std::vector<TensorView>(inputs_.begin(), inputs_.end()))) {
      if (is_float(y.dtype())) floats.push_back(elements_of<double>(y));
    }
    return floats;
  }

  std::unique_ptr<Device> device_ = make_reference_device();
  Executable executable_;
  std::vector<std::vector<double>> cotangents_;
  std::vector<Tensor> inputs_;
  std::vector<std::vector<double>> centre_;
};

/// The median size of those that aren't zero: the scale of the terms that may have cancelled.
double usual_size(std::vector<double> values) {
  std::erase_if(values, [](double x) { return x == 0 || !std::isfinite(x); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle, {}, [](double x) { return std::abs(x); });
  return std::abs(*middle);
}

}  // namespace

Graph gradient_graph(const Graph& graph) {
  Graph result;
  for (const Value node : graph.nodes()) {
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(result.nodes()[operand->id]);
    result.set_origins(node->origins);
    result.add(node->op, std::move(operands));
  }
  std::vector<Value> variables = result.inputs();
  std::erase_if(variables, [](Value x) { return !is_float(x.dtype()); });
  std::vector<Seed> seeds;
  for (const auto& [name, y] : graph.outputs()) {
    if (!is_float(y.dtype())) continue;
    const Type type{widened(y.dtype()), y.shape()};
    seeds.push_back({result.nodes()[y->id], result.input("cotangent of " + name, type)});
  }
  check(!variables.empty() && !seeds.empty(), "no floats to differentiate");
  for (const Value gradient : differentiate(variables, seeds, {}))
    result.output(std::to_string(result.outputs().size()), gradient);
  return result;
}

GradientCheck check_gradients(const Graph& graph, std::span<const TensorView> inputs,
                              const Device& device, std::mt19937_64& random) {
  Graph backward = gradient_graph(graph);
  std::vector<std::vector<double>> cotangents;
  std::vector<Tensor> held;
  std::vector<TensorView> arguments(inputs.begin(), inputs.end());
  for (const Value input : std::span(backward.inputs()).subspan(inputs.size())) {
    const Extents shape = evaluate(input.shape(), {});
    std::vector<double>& values = cotangents.emplace_back(element_count(shape));
    for (double& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    arguments.push_back(held.emplace_back(tensor_of(input.dtype(), shape, values)));
  }
  const std::vector<Tensor> gradients =
      Executable("", {std::move(backward)}, device, {}).run(arguments);

  Differences differences(graph, inputs, std::move(cotangents));
  const double tolerance = tolerance_for(graph);
  GradientCheck outcome;
  auto next = gradients.begin();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_float(inputs[i].dtype)) continue;
    const std::vector<double> gradient = elements_of<double>(*next++);
    const double usual = usual_size(gradient);
    for (int sample = 0; sample < kSamples && !gradient.empty(); ++sample) {
      const auto at = static_cast<int64_t>(random() % gradient.size());
      // With equal steps, the middle of a jump would look smooth, as the sign's does at zero.
      const double right = differences.slope(i, at, 1);
      const double left = differences.slope(i, at, -2);
      const double expected = (left + 2 * right) / 3;
      // The floor is for saturated functions, whose tiny slopes are known only to a rounding of 1.
      const double scale = std::abs(expected) + usual + 0.05;
      if (!std::isfinite(expected) || std::abs(right - left) > kBend * scale) continue;
      const double error = std::abs(gradient[at] - expected) / scale;
      check(error <= tolerance,
            "element {} of input {} has the gradient {:.7g}, but a slope of {:.7g}", at, i,
            gradient[at], expected);
      outcome = {outcome.compared + 1, std::max(outcome.error, error)};
    }
  }
  return outcome;
}

}  // namespace pippin
