#include "npu.h"

#include <algorithm>
#include <functional>
#include <map>

namespace example {
namespace {

using pippin::DType;
using pippin::Extents;
using pippin::Tensor;
using pippin::TensorView;
using pippin::experimental::Node;
namespace api = pippin::experimental;

Tensor converted(const TensorView& view, DType dtype) {
  Tensor result(dtype, view.shape);
  api::copy(view, result);
  return result;
}

/// NumPy's broadcast, into a dense tensor of f32.
Tensor widened(const TensorView& view, const Extents& shape) {
  Extents strides = Extents::filled(shape.size(), 0);
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] != 1) strides[axis + shape.size() - view.rank()] = view.strides[axis];
  }
  return converted({view.data, view.dtype, shape, strides}, DType::f32);
}

/// One op with its attributes. It takes f16 and gives any type.
using Instruction = std::function<Tensor(const std::vector<Tensor>&)>;

template <class Function>
Instruction elementwise(const Node& node) {
  return [shape = node.shape()](const std::vector<Tensor>& in) {
    const Tensor a = widened(in[0], shape);
    const Tensor b = widened(in[1], shape);
    float* x = a.data<float>();
    std::transform(x, x + a.element_count(), b.data<float>(), x, Function());
    return a;
  };
}

struct Max {
  float operator()(float a, float b) const { return a > b || a != a ? a : b; }
};

Instruction matmul(const Node& node) {
  return [shape = node.shape()](const std::vector<Tensor>& in) {
    const Tensor a = converted(in[0], DType::f32);
    const Tensor b = converted(in[1], DType::f32);
    const Tensor result(DType::f32, shape);
    const int64_t depth = b.shape()[0];
    const int64_t width = b.shape()[1];
    for (int64_t start = 0, row = 0; start < result.element_count(); start += width, ++row) {
      float* sums = result.data<float>() + start;
      std::fill_n(sums, width, 0.0F);
      for (int64_t k = 0; k < depth; ++k) {
        const float x = a.data<float>()[row * depth + k];
        const float* weights = b.data<float>() + k * width;
        for (int64_t column = 0; column < width; ++column) sums[column] += x * weights[column];
      }
    }
    return result;
  };
}

Instruction transpose(const Node& node) {
  return [order = std::get<Extents>(node.attribute("order"))](const std::vector<Tensor>& in) {
    TensorView view = in[0];
    for (size_t axis = 0; axis < order.size(); ++axis) {
      view.shape[axis] = in[0].shape()[order[axis]];
      view.strides[axis] = in[0].view().strides[order[axis]];
    }
    return Tensor::copy_of(view);
  };
}

/// Between f16 and f32, which are all one here.
Instruction cast(const Node&) {
  return [](const std::vector<Tensor>& in) { return in[0]; };
}

const std::map<std::string_view, Instruction (*)(const Node&)> kInstructions = {
    {"add", elementwise<std::plus<float>>},
    {"mul", elementwise<std::multiplies<float>>},
    {"max", elementwise<Max>},
    {"matmul", matmul},
    {"transpose", transpose},
    {"cast", cast},
};

class Program final : public api::CompiledSubgraph {
 public:
  explicit Program(const api::Subgraph& subgraph)
      : inputs_(indices_of(subgraph.inputs)),
        outputs_(indices_of(subgraph.outputs)),
        weights_(subgraph.nodes.size()) {
    for (const Node& node : subgraph.nodes) {
      if (node.op() == "constant") {
        weights_[node.index()] = converted(node.constant(), DType::f16);
      } else if (node.op() != "input") {
        steps_.push_back(
            {kInstructions.at(node.op())(node), indices_of(node.operands()), node.index()});
      }
    }
  }

  void run(std::span<const TensorView> inputs, std::span<const TensorView> outputs) const override {
    std::vector<Tensor> values = weights_;
    for (size_t i = 0; i < inputs.size(); ++i)
      values[inputs_[i]] = converted(inputs[i], DType::f16);
    for (const Step& step : steps_) {
      std::vector<Tensor> operands;
      for (const size_t operand : step.operands) operands.push_back(values[operand]);
      values[step.result] = converted(step.instruction(operands), DType::f16);
    }
    for (size_t i = 0; i < outputs.size(); ++i) api::copy(values[outputs_[i]], outputs[i]);
  }

 private:
  struct Step {
    Instruction instruction;
    std::vector<size_t> operands;
    size_t result;
  };

  static std::vector<size_t> indices_of(const std::vector<Node>& nodes) {
    std::vector<size_t> indices;
    for (const Node& node : nodes) indices.push_back(node.index());
    return indices;
  }

  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
  std::vector<Tensor> weights_;  // By node.
  std::vector<Step> steps_;
};

class Npu final : public api::Device {
 public:
  std::string name() const override { return "npu"; }
  std::string description() const override { return "example NPU, version 1"; }
  int64_t memory_bytes() const override { return int64_t{64} << 20; }

  std::string refusal(const Node& node) const override {
    if (!kInstructions.contains(node.op())) return "has no " + std::string(node.op());
    if (node.narrowest_dtype() != DType::f16) return "takes only f16";
    const std::vector<Node> operands = node.operands();
    for (const Node& operand : operands) {
      if (operand.dtype() != DType::f16 && operand.dtype() != DType::f32) return "takes only f16";
      if (std::ranges::count(operand.shape(), -1) > 0) return "takes only fixed shapes";
    }
    const bool is_batched = node.op() == "matmul" && operands[1].shape().size() > 2;
    return is_batched ? "multiplies only by a single matrix" : "";
  }

  std::unique_ptr<const api::CompiledSubgraph> compile(
      const api::Subgraph& subgraph) const override {
    return std::make_unique<Program>(subgraph);
  }
};

}  // namespace

std::shared_ptr<const api::Device> make_npu() { return std::make_shared<Npu>(); }

}  // namespace example
