// The gradients of reductions, running sums and softmax.

#include "ops/gradient.h"
#include "ops/norms.h"
#include "ops/ordering.h"

namespace pippin {
namespace {

Value folded(Reduction kind, Value x, const Axes& axes) {
  return reduce(kind, x, {axes.begin(), axes.end()}, KeepDims::yes);
}

void backward(const Reduce& op, const Backward& step) {
  const Value x = step.x();
  if (op.kind == Reduction::sum) return step.add(0, broadcast_to(step.dy, x.shape()));
  if (op.kind == Reduction::product) {  // A factor counts only if no other is zero.
    const Value vanishes = cast(is_zero(x), x.dtype());
    const Value factors = x + vanishes;
    const Value others = folded(Reduction::product, factors, op.axes) / factors;
    const Value counts = is_equal(folded(Reduction::sum, vanishes, op.axes), vanishes);
    return step.add(0, only_where(counts, step.dy * others));
  }
  const Value wins = cast(is_equal(x, step.y), x.dtype());  // Ties are shared evenly.
  step.add(0, wins * (step.dy / folded(Reduction::sum, wins, op.axes)));
}

void backward(const CumSum& op, const Backward& step) {
  step.add(0, cumsum(step.dy, op.axis, {.reverse = true}));
}

void backward(const Softmax& op, const Backward& step) {
  step.add(0, step.y * (step.dy - folded(Reduction::sum, step.dy * step.y, {op.axis})));
}

constexpr GradientRule kReductionGradients[] = {
    rule_for<Reduce, backward>, rule_for<CumSum, backward>, rule_for<Softmax, backward>};

}  // namespace

std::span<const GradientRule> reduction_gradients() { return kReductionGradients; }

}  // namespace pippin
