#include "runtime/interpreter.h"

#include "ops/control.h"
#include "passes/probes.h"
#include "runtime/interrupt.h"

namespace pippin {
namespace {

bool is_true(const TensorView& flag) { return read_as<int64_t>(flag.dtype, flag.data) != 0; }

/// What one output of a loop's body was in each turn so far.
class Stack {
 public:
  /// `turn` is dense.
  void push(const TensorView& turn) {
    if (count_++ == 0) shape_ = turn.shape;
    check(turn.shape == shape_, "an output has shape {} in the first turn, but {} in a later one",
          shape_, turn.shape);
    const auto* bytes = static_cast<const std::byte*>(turn.data);
    bytes_.insert(bytes_.end(), bytes, bytes + turn.element_count() * size_of(turn.dtype));
  }

  Tensor joined(const Type& type, const Bindings& sizes) const {
    Extents shape{count_};
    for (int axis = 1; axis < type.rank(); ++axis) {
      const auto symbol = type.shape[axis].as_symbol();
      const bool is_open = symbol && !sizes.contains(*symbol);
      shape.push_back(count_ > 0 ? shape_[axis - 1]
                      : is_open  ? 0
                                 : type.shape[axis].evaluate(sizes));
    }
    const Tensor all(type.dtype, shape);
    std::ranges::copy(bytes_, all.data<std::byte>());
    return all;
  }

 private:
  int64_t count_ = 0;
  Extents shape_;
  std::vector<std::byte> bytes_;
};

}  // namespace

Interpreter::Interpreter(const Program& program, std::span<const Held> inputs, Bindings sizes,
                         const StageRunner& run_stage)
    : program_(program), sizes_(std::move(sizes)), run_stage_(run_stage) {
  for (size_t i = 0; i < inputs.size(); ++i) hold(program.graph().inputs()[i], inputs[i]);
  for (const Program::Round& round : program.rounds()) {
    for (const Requirement& requirement : round.requirements) requirement.enforce(sizes_);
    for (const Program::Stage& stage : round.stages) {
      if (&stage == &program.last_stage()) break;
      const std::vector<Held> results = this->run_stage(stage);
      for (size_t i = 0; i < results.size(); ++i) hold(stage.writes[i], results[i]);
    }
    for (const Program::Control& control : round.controls) {
      within(describe(control.node->origins), [&] { run_control(control); });
    }
  }
}

void Interpreter::finish(std::span<const TensorView> outputs) {
  run_stage(program_.last_stage(), outputs);
}

void Interpreter::hold(Value value, const Held& held) {
  const Extents& shape = held.view.shape;
  check(held.view.dtype == value.dtype() && std::ssize(shape) == value.rank(),
        "expected {}, but found {}{}", value.type(), held.view.dtype, shape);
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (const auto symbol = value.dim(axis).as_symbol()) sizes_.try_emplace(*symbol, shape[axis]);
  }
  const Extents expected = evaluate(value.shape(), sizes_);
  check(shape == expected, "expected a value of shape {}, but found {}", expected, shape);
  values_.insert_or_assign(value->id, held);
}

std::vector<Interpreter::Held> Interpreter::held(std::span<const Value> values) const {
  std::vector<Held> found;
  for (const Value value : values) found.push_back(values_.at(value->id));
  return found;
}

void Interpreter::run_stage(const Program::Stage& stage, std::span<const TensorView> outputs) {
  std::vector<TensorView> inputs;
  for (const Value value : stage.reads) inputs.push_back(values_.at(value->id).view);
  if (stage.compiled) run_stage_(stage, sizes_, inputs, outputs);
}

std::vector<Interpreter::Held> Interpreter::run_stage(const Program::Stage& stage) {
  std::vector<Held> results;
  std::vector<TensorView> outputs;
  for (const Value value : stage.writes) {
    results.emplace_back(Tensor(value.dtype(), evaluate(value.shape(), sizes_)));
    outputs.push_back(results.back().view);
  }
  run_stage(stage, outputs);
  return results;
}

std::vector<Interpreter::Held> Interpreter::call(const Program& subprogram,
                                                 std::span<const Held> inputs) const {
  return Interpreter(subprogram, inputs, sizes_, run_stage_).run_stage(subprogram.last_stage());
}

void Interpreter::run_control(const Program::Control& control) {
  const std::vector<Held> operands = held(control.node->operands);
  const TensorView& first = operands[0].view;
  if (const auto* op = control.node.as<Measure>()) {
    const auto number = read_as<int64_t>(first.dtype, first.data);
    check(number >= op->symbol.lower_bound(), "expected a size, but found {}", number);
    sizes_[op->symbol.as_symbol().value()] = number;
    return;
  }

  const auto taken = [&] {
    const Program& chosen = control.subprograms[is_true(first) ? 0 : 1];
    const size_t count = chosen.graph().inputs().size();
    const std::span rest = std::span(operands).subspan(1);
    return call(chosen, is_true(first) ? rest.first(count) : rest.last(count));
  };
  const std::vector<Held> results = control.node.as<If>() ? taken() : run_loop(control, operands);
  for (const Value result : control.results) {
    const Held& value = results[result.as<Result>()->index];
    hold(result, value);
    if (is_probed(result)) show_to_probes(result, Tensor::copy_of(value.view));
  }
}

std::vector<Interpreter::Held> Interpreter::run_loop(const Program::Control& control,
                                                     std::vector<Held> operands) const {
  const Program& condition = control.subprograms[0];
  const Program& body = control.subprograms[1];
  const auto carried = static_cast<int64_t>(control.node.as<While>()->carried_count());
  std::vector<Stack> stacks(control.node.as<While>()->stacked);
  const auto others = operands.begin() + std::ssize(condition.graph().inputs());
  std::vector<Held> for_condition(operands.begin(), others);
  operands.erase(operands.begin() + carried, others);

  while (is_true(call(condition, for_condition)[0].view)) {
    check_interrupt();
    const std::vector<Held> next = call(body, operands);
    std::copy_n(next.begin(), carried, operands.begin());
    std::copy_n(next.begin(), carried, for_condition.begin());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(next[carried + i].view);
  }
  operands.resize(carried + stacks.size(), Tensor());
  for (const Value result : control.results) {
    const int index = result.as<Result>()->index;
    if (index >= carried) operands[index] = stacks[index - carried].joined(result.type(), sizes_);
  }
  return operands;
}

}  // namespace pippin
