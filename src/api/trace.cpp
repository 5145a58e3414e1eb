#include "api/trace.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "runtime/borrowing.h"

namespace pippin {
namespace {

thread_local Trace* running = nullptr;

constexpr std::string_view kSymbolPrefix = "size_";

std::string symbol_name(size_t index) { return std::string(kSymbolPrefix) + std::to_string(index); }

/// Gives `variable` a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

bool holds(const Requirement& requirement, const Bindings& sizes) {
  using enum Requirement::Relation;
  const int64_t left = requirement.left.evaluate(sizes);
  const int64_t right = requirement.right.evaluate(sizes);
  return left == right || (requirement.relation == at_most && left < right) ||
         (requirement.relation == broadcasts_to && left == 1);
}

/// `value` and all that it is computed from, in the order of evaluation.
std::vector<Value> steps_to(Value value) {
  std::vector<Value> steps;
  for (std::set<int> pending{value->id}; !pending.empty(); pending.erase(steps.back()->id)) {
    steps.push_back(value.graph().nodes()[*pending.rbegin()]);
    for (const Value operand : steps.back()->operands) pending.insert(operand->id);
  }
  std::reverse(steps.begin(), steps.end());
  return steps;
}

/// The bits of the last of `steps`, which all have rank 0. Inputs are a trace's first nodes.
int64_t evaluate_number(std::span<const Value> steps, const TracedCall& call) {
  std::vector<int64_t> cells(steps.size());
  const auto cell = [&](Value value) {
    const auto place =
        std::ranges::lower_bound(steps, value->id, {}, [](Value v) { return v->id; });
    return TensorView(&cells[place - steps.begin()], value.dtype(), {});
  };
  for (const Value step : steps) {
    std::vector<TensorView> operands;
    for (const Value operand : step->operands) operands.push_back(cell(operand));
    if (step.as<Input>()) {
      copy_elements(call.inputs[step->id], cell(step));
    } else {
      step->op.evaluate({operands, cell(step), call.sizes});
    }
  }
  return cells.back();
}

/// Puts each symbol's value in place of its name.
std::string in_numbers(std::string message, const Bindings& sizes) {
  for (size_t at = 0; (at = message.find(kSymbolPrefix, at)) != std::string::npos; ++at) {
    const size_t end = message.find_first_not_of("0123456789", at + kSymbolPrefix.size());
    const auto size = sizes.find(message.substr(at, end - at));
    if (size != sizes.end()) message.replace(at, size->first.size(), std::to_string(size->second));
  }
  return message;
}

bool same_elements(const TensorView& a, const TensorView& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.is_dense() && b.is_dense() &&
         (a.element_count() == 0 ||
          std::memcmp(a.data, b.data, a.element_count() * size_of(a.dtype)) == 0);
}

Literal borrowed(const TensorView& view) {
  const Range elements = reach(view.shape, view.strides);
  const TensorView all = view_at(view, {{elements.size()}, {1}, elements.begin});
  return {Storage::hold(Tensor(all, nullptr)), view};
}

}  // namespace

TracedCall::TracedCall(std::span<const Argument> arguments) : arguments(arguments) {
  inputs.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    for (const int64_t size : inputs.emplace_back(argument.view()).shape) {
      sizes.emplace(symbol_name(sizes.size()), size);
    }
  }
}

std::shared_ptr<const Trace> Trace::of(const Function::Body& body, const TracedCall& call,
                                       bool symbolic, bool borrows) {
  const auto trace = std::make_shared<Trace>();
  const Scoped<Trace*> as_current(running, trace.get());
  const Scoped<const TracedCall*> during_call(trace->call_, &call);
  trace->borrows_ = borrows;
  Graph& graph = trace->graph_;

  size_t symbols = 0;
  for (const TensorView& input : call.inputs) {
    input.element_count();
    Type type{input.dtype, {}};
    for (const int64_t size : input.shape) {
      type.shape.push_back(symbolic ? Dim::symbol(symbol_name(symbols++)) : size);
    }
    graph.input(std::to_string(graph.size()), std::move(type));
  }
  std::vector<Array> arguments;
  for (const Value input : graph.inputs()) {
    const bool is_number = trace->takes_number_.emplace_back(call.arguments[input->id].is_number());
    arguments.push_back(is_number ? trace->number(input)
                                  : trace->array(widen(input), input.dtype()));
  }

  for (const Array& result : body(arguments)) {
    graph.output(std::to_string(graph.outputs().size()),
                 cast(trace->value_of(result), result.dtype()));
    trace->returns_number_.push_back(result.is_number());
  }
  trace->formulas_.clear();
  trace->constants_.clear();
  return trace;
}

bool Trace::covers(const TracedCall& call) const {
  const auto takes = [&](Value input) {
    const TensorView& given = call.inputs[input->id];
    const auto fits = [](int64_t size, const Dim& dim) {
      return !dim.is_constant() || dim == size;
    };
    return given.dtype == input.dtype() && std::ranges::equal(given.shape, input.shape(), fits) &&
           call.arguments[input->id].is_number() == takes_number_[input->id];
  };
  const auto is_met = [&](const Requirement& fact) { return holds(fact, call.sizes); };
  const auto passes = [&](const auto& entry) {
    return evaluate_number(entry.second.steps, call) == entry.second.bits;
  };
  return call.inputs.size() == graph_.inputs().size() &&
         std::ranges::all_of(graph_.inputs(), takes) && std::ranges::all_of(guards_, passes) &&
         std::ranges::all_of(graph_.requirements(), is_met);
}

bool Trace::is_running() { return running != nullptr; }

Trace& Trace::current() {
  if (running) return *running;
  throw Error("a traced array was used outside its function, or on another thread",
              "arrays exist only while compile traces a function: return what you need from it");
}

Value Trace::value_of(const Array& x) const {
  if (x.trace_.get() == this) return x.node_;
  throw Error("a traced array was kept from another trace",
              "return it from the function that made it, and pass the result as an argument");
}

Array Trace::array(Value value, DType dtype) const {
  return {shared_from_this(), &*value, dtype, false};
}

Array Trace::number(Value value) const {
  return {shared_from_this(), &*value, value.dtype(), true};
}

Array Trace::number(const Dim& formula) {
  Value& value = formulas_[to_string(formula)];
  if (!value) value = dim_value(graph_, formula);
  return number(value);
}

// What an op makes for its own use is gone when it returns.
bool Trace::borrows(const TensorView& elements) const {
  return borrows_ && !in_op_ && elements.element_count() > kMostUnborrowedElements;
}

// A weight that a loop uses many times is copied once, unless it has changed in between.
Array Trace::constant(const TensorView& elements) {
  check(elements.data || elements.element_count() == 0, "a constant is a null pointer");
  if (elements.memory != Memory::host)
    throw Error("a constant is in a GPU's memory", "pass it to the function as an argument");
  if (borrows(elements)) return array(widen(graph_.constant(borrowed(elements))), elements.dtype);
  Value& value = constants_[elements.data];
  if (!value || !same_elements(value.as<Constant>()->value.view, elements)) {
    value = graph_.constant(Tensor::copy_of(elements));
  }
  return array(widen(value), elements.dtype);
}

Array Trace::record(std::string_view name, const std::vector<Array>& operands,
                    const std::function<Array()>& build) {
  if (in_op_) return build();
  for (const Array& operand : operands) within(name, [&] { value_of(operand); });

  const Scoped<bool> in_op(in_op_, true);
  const size_t known = graph_.requirements().size();
  graph_.set_origins({std::make_shared<SourceOp>(SourceOp{std::string(name), {}})});
  try {
    Array result = build();
    for (const Requirement& fact : std::span(graph_.requirements()).subspan(known)) {
      check(holds(fact, call_->sizes), "{}", fact.message);
    }
    graph_.set_origins({});
    return result;
  } catch (const Error& error) {
    graph_.set_origins({});
    throw explained(error, name, operands);
  }
}

// A type rule speaks of the graph's op, and of widened types with symbols for sizes.
Error Trace::explained(const Error& error, std::string_view name,
                       const std::vector<Array>& operands) const {
  std::string problem = error.message().substr(0, error.message().find(", given "));
  if (const size_t colon = problem.find(": "); colon < problem.find(' '))
    problem.erase(0, colon + 2);

  std::vector<std::string> types;
  constexpr size_t kMostListed = 8;
  for (const Array& x : std::span(operands).first(std::min(operands.size(), kMostListed))) {
    types.push_back(x.is_number()
                        ? "a number"
                        : text("{}{}", x.dtype(), evaluate(value_of(x).shape(), call_->sizes)));
  }
  if (operands.size() > kMostListed)
    types.push_back(text("{} more", operands.size() - kMostListed));
  std::string message = text("{}: {}", name, in_numbers(problem, call_->sizes));
  if (!types.empty()) message += ", given " + joined(types, " and ");
  if (!problem.ends_with("do not broadcast")) return Error(message, error.hint());
  return Error(message,
               "counting from the last axis, sizes must be equal or 1: add axes with "
               "expand_dims to line them up");
}

int64_t Trace::guard(const Array& number) {
  const Value value = value_of(number);
  if (!number.is_number()) {
    throw Error(text("the elements of a traced array, {}{}, are not known while it is traced",
                     number.dtype(), evaluate(value.shape(), call_->sizes)),
                "choose between values with where(condition, a, b), or return the array and "
                "decide outside the compiled function");
  }
  std::vector<Value> steps = steps_to(value);
  const int64_t bits = evaluate_number(steps, *call_);
  const auto varies = [](Value step) { return step.as<Input>() || !step->op.is_fixed(); };
  if (std::ranges::any_of(steps, varies)) guards_[value->id] = {std::move(steps), bits};
  return bits;
}

std::optional<Dim> Trace::formula_of(const Array& x) const {
  const auto* dims = value_of(x).as<Dims>();
  return dims && x.is_number() ? std::optional(dims->values[0]) : std::nullopt;
}

Dim Trace::dim_of(const Array& x) {
  if (const auto formula = formula_of(x)) return *formula;
  if (x.is_number() && is_integer(x.dtype())) return read<int64_t>(x);
  throw Error(text("a size or a bound must be a whole number, not {}",
                   x.is_number() ? "a float or a bool" : "an array"),
              "compute it from sizes and integer arguments, with floor division");
}

Shape Trace::shape_of(const std::vector<Array>& sizes) {
  Shape shape;
  for (const Array& size : sizes) shape.push_back(dim_of(size));
  return shape;
}

Array::Array(double number)
    : Array(Trace::current().number(scalar(Trace::current().graph(), DType::f64, number))) {}

Array::Array(DType dtype, int64_t number)
    : Array(dtype == DType::i64 ? Trace::current().number(Dim(number))
                                : Trace::current().number(scalar(Trace::current().graph(), dtype,
                                                                 static_cast<double>(number)))) {}

Array::Array(const TensorView& elements) : Array(Trace::current().constant(elements)) {}

int Array::rank() const { return node_->type.rank(); }

Array Array::size(int64_t axis) const {
  Trace& trace = Trace::current();
  check(axis >= -rank() && axis < rank(), "axis {} is out of range for rank {}", axis, rank());
  return trace.number(trace.value_of(*this).dim(axis));
}

std::vector<Array> Array::shape() const {
  std::vector<Array> sizes;
  for (int axis = 0; axis < rank(); ++axis) sizes.push_back(size(axis));
  return sizes;
}

// Only the answer is a condition, so `if (rate)` doesn't tie the trace to one rate.
Array::operator bool() const {
  const bool is_tested = is_number_ && dtype_ != DType::boolean;
  return Trace::current().read<int64_t>(is_tested ? *this != 0 : *this) != 0;
}

Array::operator int64_t() const { return Trace::current().read<int64_t>(*this); }
Array::operator double() const { return Trace::current().read<double>(*this); }

}  // namespace pippin
