#include "import/translation.h"

#include <algorithm>
#include <cmath>

#include "ops/dequantize.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin::importer {
namespace {

[[noreturn]] void fail_unknown() {
  throw Error("it must be known before a run, but depends on the elements of an input",
              "export the model with this value as a constant");
}

/// Weights lie at most this many ops below their constants.
constexpr int kMaxWeightDepth = 6;

/// A constant that is at most expanded, viewed or converted.
bool is_weight(Value value, int depth = 0) {
  if (value.as<Input>() || value->op.flags().impure || depth > kMaxWeightDepth) return false;
  const bool is_computed =
      value->op.flags().elementwise
          ? value->operands.size() > 1
          : !value->op.is_view() && !value->operands.empty() && !value.as<Dequantize>();
  return !is_computed && std::ranges::all_of(value->operands, [&](Value operand) {
    return is_weight(operand, depth + 1);
  });
}

/// Each slice by run-time bounds repeats the formula of a size several times over. So a long one is
/// measured too, and starts again as a symbol.
Value with_short_sizes(Value x) {
  constexpr size_t kLongFormula = 256;
  Shape shape = x.shape();
  for (Dim& size : shape) {
    if (size.is_constant() || to_string(size).size() < kLongFormula) continue;
    Symbols symbols;
    size.collect_symbols(symbols);
    if (std::ranges::any_of(symbols, is_new_symbol))
      size = measure_size(dim_value(x.graph(), size));
  }
  return reshape(x, shape);
}

}  // namespace

void Translation::in_op(std::string_view type, std::string_view name,
                        const std::function<void()>& body) {
  auto outer = std::exchange(
      op_, std::make_shared<SourceOp>(SourceOp{std::string(type), std::string(name)}));
  graph().set_origins({op_});
  within(describe({op_}), body);
  graph().set_origins({});
  op_ = std::move(outer);
}

Closure Translation::in_subgraph(
    const std::vector<Type>& inputs,
    const std::function<std::vector<Value>(const std::vector<Value>&)>& body) {
  Scope& scope = scopes_.emplace_back();
  for (const Type& type : inputs) scope.graph.input(text("in_{}", scope.graph.size()), type);
  for (const Value result : body(std::vector(scope.graph.inputs()))) {
    scope.graph.output(text("out_{}", scope.graph.outputs().size()), result);
  }
  Closure closure{std::move(scope.graph), std::move(scope.captured)};
  scopes_.pop_back();
  return closure;
}

/// The counterpart, in the graph at `level`, of a value of the graph around it.
Value Translation::bring_in(size_t level, Value outer) {
  Scope& scope = scopes_[level];
  Value& inner = scope.brought_in[outer->id];
  if (inner) return inner;
  KnownValues& known = scopes_[level - 1].known;
  if (const auto literal = known.literal(outer)) return inner = scope.graph.constant(*literal);
  if (const auto formulas = known.dims(outer); formulas && is_integer(outer.dtype())) {
    return inner = scope.graph.add(Dims{outer.dtype(), evaluate(outer.shape(), {}), *formulas});
  }
  if (is_weight(outer)) {
    std::vector<Value> operands;
    for (const Value operand : outer->operands) operands.push_back(bring_in(level, operand));
    return inner = scope.graph.add(outer->op, std::move(operands));
  }
  scope.captured.push_back(outer);
  return inner = scope.graph.input(text("in_{}", scope.graph.size()), outer.type());
}

Value Translation::input(const TensorSpec& spec) {
  Shape shape;
  for (const auto& [size, name] : spec.shape) {
    shape.push_back(size < 0 ? Dim::symbol(is_new_symbol(name) ? name + "_" : name) : size);
  }
  return graph().input(spec.name, {spec.dtype, shape});
}

void Translation::define(std::string_view name, SourceValue result) {
  auto& [value, declared] = result;
  value = with_short_sizes(value);
  if (op_ && is_narrow(declared)) op_->narrow = declared;
  if (value.dtype() != declared) {
    check(value.dtype() == widened(declared), "\"{}\" is declared as {}, but comes out as {}", name,
          declared, value.dtype());
    value = mark(value, declared);
  }
  check(scopes_.back().values.add(name, result).second, "two values are called \"{}\"", name);
}

void Translation::redefine(std::string_view name, Value value) {
  scopes_.back().values.add(name, {}).first = {value, value.dtype()};
}

const SourceValue& Translation::lookup(std::string_view name) {
  size_t level = scopes_.size();
  while (level > 0 && !scopes_[level - 1].values.find(name)) --level;
  check(level > 0, "no input, constant or earlier op gives the value \"{}\"", name);
  for (; level < scopes_.size(); ++level) {
    const auto& [value, declared] = *scopes_[level - 1].values.find(name);
    scopes_[level].values.add(name, {bring_in(level, value), declared});
  }
  return *scopes_.back().values.find(name);
}

Value Translation::as_declared(std::string_view name) {
  const auto& [value, declared] = lookup(name);
  graph().set_origins(value->origins);
  const Value result = cast(value, declared);
  graph().set_origins({});
  return result;
}

void Translation::output(std::string_view output_name, std::string_view name) {
  graph().output(std::string(output_name), as_declared(name));
}

std::vector<Dim> Translation::formulas(Value value, Dim (*measure_one)(Value)) {
  check(!is_float(value.dtype()), "expected integers, but found {}", value.type());
  const auto shape = static_extents(value.shape());
  check(shape && element_count(*shape) <= KnownValues::kMaxElements,
        "expected a short list of a fixed length, but found {}", value.type());
  // Most are constants, and asking `known` would have it work through every earlier node.
  if (const auto* constant = value.as<Constant>()) {
    const auto numbers = elements_of<int64_t>(constant->value.view);
    return {numbers.begin(), numbers.end()};
  }
  if (auto formulas = known().dims(value)) return std::move(*formulas);
  if (!measure_one) fail_unknown();

  std::vector<Dim>& measured = scopes_.back().measured[value->id];
  if (!measured.empty()) return measured;
  // A list is often put together from parts, of which some are known.
  const bool has_parts = value.as<Concat>() && value.rank() == 1;
  for (const Value part : has_parts ? value->operands : std::vector{value}) {
    const auto formulas = known().dims(part);
    const Value flat = reshape(part, {-1});
    for (int64_t i = 0; i < flat.dim(0).value(); ++i) {
      measured.push_back(formulas ? (*formulas)[i] : measure_one(narrow(flat, 0, i, 1)));
    }
  }
  return measured;
}

std::vector<Dim> Translation::dims(Value value) { return formulas(value, measure); }
std::vector<Dim> Translation::sizes(Value value) { return formulas(value, measure_size); }

bool Translation::is_known(Value value) {
  return value.as<Constant>() || known().literal(value) || known().dims(value);
}

std::vector<int64_t> Translation::integers(Value value) {
  std::vector<int64_t> numbers;
  for (const Dim& dim : formulas(value, nullptr)) numbers.push_back(dim.value());
  return numbers;
}

double Translation::number(Value value) {
  check(element_count(value.shape()) == 1, "expected one number, but found {}", value.type());
  if (const auto constant = scalar_of(value)) return *constant;
  const auto literal = known().literal(value);
  if (!literal) fail_unknown();
  return read_as<double>(value.dtype(), literal->view.data);
}

std::optional<Dim> Translation::whole_number(Value value) {
  if (element_count(value.shape()) != 1) return std::nullopt;
  if (const auto formulas = known().dims(value)) return formulas->front();
  if (const auto literal = known().literal(value)) {
    const auto real = read_as<double>(value.dtype(), literal->view.data);
    if (real == std::trunc(real) && std::abs(real) < 0x1p53) return static_cast<int64_t>(real);
  } else if (value.as<Cast>() && is_float(value.dtype())) {
    if (const auto formulas = known().dims(value.operand(0))) return formulas->front();
  }
  return std::nullopt;
}

Value conform(Value x, DType dtype, const Extents& shape) {
  const std::string problem = text("expected the shape {}, but found {}", shape, x.shape());
  if (x.rank() != std::ssize(shape)) {
    check(std::ranges::count(shape, -1) == 0, "{}", problem);
    return cast(reshape(x, shape_of(shape)), dtype);
  }
  Shape exact = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] < 0) continue;
    x.graph().require({exact[axis], Requirement::Relation::equal, shape[axis], problem});
    exact[axis] = shape[axis];
  }
  return cast(reshape(x, exact), dtype);
}

void refuse_unsupported(const OpCounts& ops) {
  if (ops.empty()) return;
  std::vector<std::string> entries;
  for (const auto& [name, count] : ops) entries.push_back(text("{} ({})", name, count));
  throw Error(text("unsupported ops: {}", joined(entries)),
              "docs/models.md lists the supported ops; export the model without the others");
}

void check_length(std::string_view parameter, size_t found, size_t expected) {
  check(found == expected, "expected {} to have {} entries, but found {}", parameter, expected,
        found);
}

}  // namespace pippin::importer
