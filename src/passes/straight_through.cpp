// Formats spell quantising as a rounding and a cast. Integers carry no gradient, so each tensor of
// codes gets a twin: the same numbers in f32, with one. Whatever makes floats of codes reads that.

#include "passes/straight_through.h"

#include <algorithm>

#include "ops/gradient.h"
#include "ops/integer_products.h"
#include "ops/ops.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

/// `value`, with the gradient of `x` where the two are less than 1 apart.
Value following(Value x, Value value) {
  const Value is_near = apply(Fn::less, apply(Fn::abs, x - value), scalar_like(x, 1));
  const auto fixed = [](Value y) { return y.graph().add(StopGradient{}, {y}); };
  return fixed(value) + only_where(is_near, x - fixed(x));
}

class Twinner {
 public:
  Twinner(const Graph& graph, const std::set<std::string>& varying_inputs)
      : varying_inputs_(varying_inputs), varies_(graph.size()), twins_(graph.size()) {}

  Value operator()(Value source, Graph& graph, std::vector<Value> operands) {
    const Value copy = graph.add(source->op, std::move(operands));
    const auto* input = source.as<Input>();
    const auto varies = [&](Value operand) -> bool { return varies_[operand->id]; };
    if (input ? !varying_inputs_.contains(input->name)
              : std::ranges::none_of(source->operands, varies))
      return copy;

    const Value twin = twin_for(source, copy);
    if (!is_float(source.dtype())) twins_[source->id] = twin;
    varies_[source->id] = twin || is_float(source.dtype());
    return twin && is_float(source.dtype()) ? cast(twin, source.dtype()) : copy;
  }

 private:
  /// Null if the node needs none, or is no function of codes that has a slope.
  Value twin_for(Value source, Value copy) const {
    const auto has_twin = [&](Value operand) { return static_cast<bool>(twins_[operand->id]); };
    if (std::ranges::none_of(source->operands, has_twin)) {
      if (is_applied(Fn::round, source)) return following(copy.operand(0), copy);
      const bool quantises =
          source.as<Cast>() && is_integer(source.dtype()) && size_of(source.dtype()) <= 2;
      return quantises ? following(cast(copy.operand(0), DType::f32), cast(copy, DType::f32))
                       : Value();
    }
    if (source.dtype() == DType::boolean) return {};

    const auto in_floats = [&](size_t first, size_t count) {
      std::vector<Value> operands = copy->operands;
      for (size_t i = first; i < operands.size() && i - first < count; ++i) {
        const Value twin = twins_[source.operand(i)->id];
        operands[i] = twin ? twin : cast(operands[i], DType::f32);
      }
      return operands;
    };
    if (is_integer_product(source)) return product_of_twins(source, copy);
    if (source.as<Cast>()) return in_floats(0, 1)[0];
    if (is_applied(Fn::min, source) || is_applied(Fn::max, source)) {  // A code on a bound is kept.
      const std::vector<Value> both = in_floats(0, 2);
      return select(is_equal(copy, copy.operand(0)), both[0], both[1]);
    }
    const size_t moved = source.as<Pool>() ? 1 : source->op.flags().data_operands;
    if (moved > 0) return copy.graph().add(source->op, in_floats(0, moved));
    if (source.as<Select>()) return copy.graph().add(source->op, in_floats(1, 2));
    if (is_applied(Fn::add, source) || is_applied(Fn::sub, source) || is_applied(Fn::mul, source))
      return following(copy.graph().add(source->op, in_floats(0, 2)), cast(copy, DType::f32));
    if (source.dtype() != source.operand(0).dtype()) return {};  // An index, say.
    throw Error(
        text("{} works on quantised values, and has no gradient", describe(source->origins)),
        "train only weights that come after it, or the model before it was quantised");
  }

  /// Constant codes are left as they are, and so stay compressed.
  Value product_of_twins(Value source, Value copy) const {
    std::vector<Value> operands = copy->operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (const Value twin = twins_[source.operand(i)->id]) operands[i] = twin;
    }
    const Conv* conv = conv_of(source);
    return conv ? IntegerConv{*conv, DType::f32}.decompose(operands)
                : IntegerMatMul{DType::f32}.decompose(operands);
  }

  const std::set<std::string>& varying_inputs_;
  // By source node.
  std::vector<bool> varies_;
  std::vector<Value> twins_;
};

}  // namespace

Graph with_straight_through(const Graph& graph, const std::set<std::string>& varying_inputs) {
  return rebuild(graph, Twinner(graph, varying_inputs));
}

}  // namespace pippin
