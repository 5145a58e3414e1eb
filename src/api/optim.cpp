#include "pippin/optim.h"

#include "api/promotion.h"

namespace pippin::optim {
namespace {

/// One parameter's step, in the type that it is computed in.
class Step {
 public:
  explicit Step(const Array& parameter)
      : dtype_(widened(parameter.dtype())), shape_(Trace::current().value_of(parameter).shape()) {
    check(is_float(dtype_) && !parameter.is_number(), "a parameter must be an array of floats");
  }

  Array operand(std::string_view name, const Array& x) const {
    return exact(shaped(name, value_as(x, dtype_), shape_), dtype_);
  }
  Array scalar(const Array& option) const {
    check(option.rank() == 0, "expected each option to be one number");
    return astype(option, dtype_);
  }
  static bool may_count(const Array& option) { return !option.is_number() || option; }

  Array decayed(const Array& gradient, const Array& parameter, const Array& weight_decay) const {
    const Array own = operand("the gradient", gradient);
    return may_count(weight_decay) ? own + parameter * scalar(weight_decay) : own;
  }

  /// Makes a buffer `kept` times itself plus `term`, which it returns unrounded.
  Array accumulate(Array& buffer, const Array& kept, const Array& term) const {
    const Array next = operand("the state", buffer) * scalar(kept) + term;
    buffer = astype(next, buffer.dtype());
    return next;
  }
  Array average(Array& buffer, const Array& kept, const Array& term) const {
    return accumulate(buffer, kept, term * scalar(1 - kept));
  }
  Array with_momentum(std::optional<Array>& buffer, const Array& momentum,
                      const Array& term) const {
    check(buffer || !may_count(momentum), "momentum needs a momentum_buffer in the state");
    return buffer ? accumulate(*buffer, momentum, term) : term;
  }

 private:
  DType dtype_;
  Shape shape_;
};

/// `next` takes the parameter in the step's type.
void update(std::string_view name, Array& parameter, const Array& gradient,
            const std::function<Array(const Step&, const Array&)>& next) {
  parameter = record(name, {parameter, gradient}, [&] {
    const Step step(parameter);
    return astype(next(step, step.operand("the parameter", parameter)), parameter.dtype());
  });
}

}  // namespace

void sgd(Array& parameter, const Array& gradient, SgdState& state, const SgdOptions& options) {
  update("sgd", parameter, gradient, [&](const Step& step, const Array& p) {
    const Array g = step.decayed(gradient, p, options.weight_decay);
    const Array velocity = step.with_momentum(state.momentum_buffer, options.momentum, g);
    const Array move = options.nesterov ? g + velocity * step.scalar(options.momentum) : velocity;
    return p - move * step.scalar(options.lr);
  });
}

void adam(Array& parameter, const Array& gradient, AdamState& state, const Array& step_count,
          const AdamOptions& options) {
  const bool is_decoupled = options.decoupled_weight_decay;
  update(is_decoupled ? "adamw" : "adam", parameter, gradient,
         [&](const Step& step, const Array& p) {
           const Array g = step.decayed(gradient, p, is_decoupled ? 0 : options.weight_decay);
           const Array mean = step.average(state.exp_avg, options.beta1, g);
           const Array squares = step.average(state.exp_avg_sq, options.beta2, square(g));
           // What the averages lack, having started from zero. f32 would lose most of its digits.
           const auto share = [&](const Array& beta) {
             return 1 - pow(beta, astype(step_count, DType::f64));
           };
           const Array spread =
               sqrt(squares) * step.scalar(rsqrt(share(options.beta2))) + step.scalar(options.eps);
           const Array kept =
               is_decoupled ? p * step.scalar(1 - options.lr * options.weight_decay) : p;
           return kept - mean / spread * step.scalar(options.lr / share(options.beta1));
         });
}

void rmsprop(Array& parameter, const Array& gradient, RmspropState& state,
             const RmspropOptions& options) {
  update("rmsprop", parameter, gradient, [&](const Step& step, const Array& p) {
    const Array g = step.decayed(gradient, p, options.weight_decay);
    Array squares = step.average(state.square_avg, options.alpha, square(g));
    if (state.grad_avg)  // Rounding can take the difference below zero.
      squares = maximum(squares - square(step.average(*state.grad_avg, options.alpha, g)), 0);
    const Array move = g / (sqrt(squares) + step.scalar(options.eps));
    return p - step.with_momentum(state.momentum_buffer, options.momentum, move) *
                   step.scalar(options.lr);
  });
}

Array clip_grad_norm(std::vector<Array>& gradients, const Array& max_norm) {
  return record("clip_grad_norm", {max_norm}, [&] {
    check(max_norm.rank() == 0 && (!max_norm.is_number() || max_norm >= 0),
          "expected max_norm to be one number that is not negative");
    const auto wide = [](const Array& x) { return astype(x, widened(floating(promoted({x})))); };
    Array squares = astype(0, DType::f32);
    for (const Array& gradient : gradients) {
      // Row by row first, which threads can share.
      const Array each = square(wide(gradient));
      squares = squares + sum(each.rank() > 1 ? sum(each, -1) : each);
    }
    const Array norm = sqrt(squares);
    const Array factor = minimum(max_norm / (norm + 1e-6), 1);
    for (Array& gradient : gradients)
      gradient = astype(wide(gradient) * factor, floating(promoted({gradient})));
    return norm;
  });
}

}  // namespace pippin::optim
