
#include "base/name_table.h"
#include "ir/printer.h"
#include "ops/indexing.h"
#include "ops/known_values.h"
#include "ops/ops.h"
#include "ops/overwrite.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

Value simplify_view(Value value) {
  const Value x = value.operand(0);
  if (value.as<Reshape>()) {
    const bool chained = x.as<Reshape>() != nullptr;
    if (chained || x.shape() == value.shape())
      return reshape(chained ? x.operand(0) : x, value.shape());
  }
  if (const auto* outer = value.as<Transpose>()) {
    if (outer->order == all_axes(x.rank())) return x;
    if (const auto* inner = x.as<Transpose>()) {
      const Axes order = permuted(inner->order, outer->order);
      return transpose(x.operand(0), {order.begin(), order.end()});
    }
  }
  const auto* slice = value.as<Slice>();
  const bool is_whole = value.as<Broadcast>() || (slice && slice->step == 1);
  return is_whole && x.shape() == value.shape() ? x : Value();
}

/// Identities that hold for every value, NaN and signed zeros included.
Value simplify_arithmetic(Value value, Fn fn) {
  const auto with_scalar = [&](Value x, Value constant) -> Value {
    const auto number = scalar_of(constant);
    if (!number || x.shape() != value.shape()) return {};
    if ((fn == Fn::mul || fn == Fn::div || fn == Fn::pow) && *number == 1) return x;
    if (fn == Fn::mul && *number == -1) return -x;
    if (fn == Fn::pow && *number == 2) return x * x;
    return {};
  };
  if (info(fn).arity != 2) return {};
  if (const Value simpler = with_scalar(value.operand(0), value.operand(1))) return simpler;
  return fn == Fn::mul ? with_scalar(value.operand(1), value.operand(0)) : Value();
}

/// Rounding what is already rounded does nothing.
Value simplify_rounding(Value value) {
  const Value x = value.operand(0);
  const DType target = value.as<Mark>() ? value.as<Mark>()->as : value.dtype();
  const bool was_marked = x.as<Mark>() && x.as<Mark>()->as == target;
  const bool was_narrow = is_widening(x) && x.operand(0).dtype() == target;
  if (value.as<Mark>()) return was_marked || was_narrow ? x : Value();
  if (was_marked || was_narrow) return cast(x.operand(0), target);
  return x.dtype() == target ? x : Value();
}

/// A gather of one fixed index is a view.
Value simplify_gather(Value value, int axis) {
  const Value x = value.operand(0);
  const auto index = scalar_of(value.operand(1));
  const auto length = static_cast<double>(x.dim(axis).lower_bound());
  if (!index || *index >= length || *index < -length) return {};
  const auto start = static_cast<int64_t>(*index);
  return reshape(narrow(x, axis, start < 0 ? x.dim(axis) + start : start, 1), value.shape());
}

/// Picks from narrow elements before widening them, so that a weight is never widened whole.
Value delay_widening(Value value) {
  if (value->op.flags().data_operands != 1 || !is_widening(value.operand(0))) return {};
  if (value.as<Broadcast>() || value.as<Windows>()) return {};
  std::vector<Value> operands = value->operands;
  operands[0] = operands[0].operand(0);
  return widen(value.graph().add(value->op, std::move(operands)));
}

/// Whether it is its first operand, with some elements replaced by those of its last.
bool replaces(Value value) {
  return value.as<Overwrite>() ||
         (value.as<Scatter>() && value.as<Scatter>()->mode == Update::replace);
}

/// Replaces narrow elements where they are, if they would only be widened and rounded back.
Value replace_narrow(Value value) {
  const Value updated = value.operand(0);
  Value source = updated;
  while (replaces(source)) source = source.operand(0);
  if (source == updated || !is_widening(source) || source.operand(0).dtype() != value.dtype())
    return {};
  std::vector<Value> operands = updated->operands;
  for (Value* data : {&operands.front(), &operands.back()}) *data = cast(*data, value.dtype());
  return value.graph().add(updated->op, std::move(operands));
}

Value simplify_op(Value value) {
  if (const Value delayed = delay_widening(value)) return delayed;
  if (value->op.is_view()) return simplify_view(value);
  if (const auto* op = value.as<Apply>()) return simplify_arithmetic(value, op->fn);
  if (const Value narrow = value.as<Cast>() ? replace_narrow(value) : Value()) return narrow;
  if (value.as<Cast>() || value.as<Mark>()) return simplify_rounding(value);
  if (const auto* op = value.as<Gather>()) return simplify_gather(value, op->axis);
  return {};
}

/// Equal for two nodes only if they have the same value.
std::string identity_of(Value value) {
  if (const auto* constant = value.as<Constant>()) {
    const TensorView& view = constant->value.view;
    const std::string type = to_string(value.type());
    if (view.element_count() > kMaxPrintedElements || !view.is_dense()) {
      return text("{} at {} by {}", type, view.data, view.strides);
    }
    const auto bytes = static_cast<size_t>(view.element_count() * size_of(view.dtype));
    return type + "=" + std::string(static_cast<const char*>(view.data), bytes);
  }
  std::string key(value->op.name());
  for (const Value operand : value->operands) key += " " + std::to_string(operand->id);
  for (const std::string& attribute : attribute_texts(value->op)) key += " " + attribute;
  return key;
}

class Simplifier {
 public:
  Value operator()(Value value) {
    // Each round of the rewrite starts a new graph.
    if (value->id == 0) round_ = std::make_shared<Round>(value.graph());
    if (value->op.flags().impure) return {};
    if (const Value folded = fold(value)) return folded;
    if (const Value simpler = simplify_op(value)) return simpler;
    return round_->seen.add(identity_of(value), value).first;
  }

 private:
  Value fold(Value value) {
    // A broadcast is smaller than its elements would be.
    if (value.as<Constant>() || value.as<Broadcast>()) return {};
    if (const auto literal = round_->known.literal(value)) return value.graph().constant(*literal);
    const auto dims = value.as<Dims>() ? std::nullopt : round_->known.dims(value);
    if (!dims) return {};
    return value.graph().add(Dims{value.dtype(), evaluate(value.shape(), {}), *dims});
  }

  struct Round {
    explicit Round(const Graph& graph) : known(graph) {}

    KnownValues known;
    NameTable<Value> seen;
  };

  std::shared_ptr<Round> round_;
};

}  // namespace

Graph simplify(Graph graph) { return rewrite_fully(std::move(graph), Simplifier()); }

}  // namespace pippin
