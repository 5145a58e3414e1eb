// The gradients of matmul, attention and Fourier transforms.

#include "ops/attention_gradient.h"
#include "ops/fft.h"
#include "ops/gradient.h"
#include "ops/ops.h"

namespace pippin {
namespace {

/// The gradient of `b` in a · b. It lies in memory as `b` does, which suits an update of weights.
Value right_gradient(Value a, Value b, Value dy) {
  const auto product = [&](Value left, Value right) {
    return b.rank() == 2 ? summed_outer_product(left, right) : matmul(transpose(left), right);
  };
  const auto* view = b.as<Transpose>();
  const bool is_transposed = view && view->order.back() != b.rank() - 1;
  return is_transposed ? transpose(product(dy, a)) : product(a, dy);
}

void backward(const MatMul&, const Backward& step) {
  if (step.wants(0)) step.add(0, matmul(step.dy, transpose(step.x(1))));
  if (step.wants(1)) step.add(1, right_gradient(step.x(0), step.x(1), step.dy));
}

/// The gradient of a bias is as large as the scores, so then nothing is saved by hiding them.
void backward(const Attention& op, const Backward& step) {
  const AttentionGradient back{op};
  std::vector<Value> operands = step.y->operands;
  operands.insert(operands.begin() + 3, {step.y, step.dy});
  if (step.wants(3)) {
    const std::vector<Value> gradients = back.spelled_out(operands);
    for (size_t i = 0; i < gradients.size(); ++i) step.add(i, gradients[i]);
    return;
  }
  const Value stack = step.y.graph().add(back, std::move(operands));
  for (int i = 0; i < 3; ++i) {
    const Value padded = squeeze(narrow(stack, 0, i, 1), {0});
    step.add(i, narrow(narrow(padded, -2, 0, step.x(i).dim(-2)), -1, 0, step.x(i).dim(-1)));
  }
}

/// The adjoint of a transform goes the other way, with the same divisor.
void backward(const Fft& op, const Backward& step) {
  using enum Fft::Kind;
  const auto transformed = [&](Fft::Kind kind) {
    return fft(step.dy, 1, {kind, op.length, op.divisor});
  };
  switch (op.kind) {
    case forward: return step.add(0, transformed(inverse));
    case inverse: return step.add(0, transformed(forward));
    case from_real: return step.add(0, narrow(transformed(inverse), 2, 0, 1));
    case to_real: {  // A point that also stands for its mirror image counts twice.
      Graph& graph = step.y.graph();
      const Value points = unsqueeze(iota(graph, op.points_in()), {1});
      const Value is_own_image = is_zero(apply(Fn::mod, points * 2, dim_value(graph, op.length)));
      const Value spectrum = transformed(from_real);
      return step.add(0, select(is_own_image, spectrum, spectrum * 2));
    }
  }
}

constexpr GradientRule kProductGradients[] = {
    rule_for<MatMul, backward>, rule_for<Attention, backward>, rule_for<Fft, backward>};

}  // namespace

std::span<const GradientRule> product_gradients() { return kProductGradients; }

Value summed_outer_product(Value a, Value b) {
  const Dim rows = element_count(Shape(a.shape().begin(), a.shape().end() - 1));
  return matmul(transpose(reshape(a, {rows, a.dim(-1)})), reshape(b, {rows, b.dim(-1)}));
}

}  // namespace pippin
