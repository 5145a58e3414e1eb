#include "import/translation.h"

#include <cmath>

namespace pippin::importer {
namespace {

[[noreturn]] void fail_unknown() {
  throw Error("it must be known before a run, but depends on the elements of an input",
              "export the model with this value as a constant");
}

}  // namespace

Value Translation::input(const TensorSpec& spec) {
  Shape shape;
  for (const auto& [size, name] : spec.shape) shape.push_back(size < 0 ? Dim::symbol(name) : size);
  return graph_.input(spec.name, {spec.dtype, shape});
}

void Translation::define(std::string_view name, SourceValue result) {
  auto& [value, declared] = result;
  if (value.dtype() != declared) {
    check(value.dtype() == widened(declared), "\"{}\" is declared as {}, but comes out as {}", name,
          declared, value.dtype());
    value = mark(value, declared);
  }
  check(values_.emplace(name, result).second, "two values are called \"{}\"", name);
}

const SourceValue& Translation::lookup(std::string_view name) const {
  const auto found = values_.find(name);
  check(found != values_.end(), "no input, constant or earlier op gives the value \"{}\"", name);
  return found->second;
}

void Translation::output(std::string_view output_name, std::string_view name) {
  const auto& [value, declared] = lookup(name);
  graph_.set_origins(value->origins);
  graph_.output(std::string(output_name), cast(value, declared));
  graph_.set_origins({});
}

std::vector<Dim> Translation::dims(Value value) {
  check(!is_float(value.dtype()), "expected integers, but found {}", value.type());
  const auto shape = static_extents(value.shape());
  check(!shape || element_count(*shape) <= KnownValues::kMaxElements,
        "expected a short list, but found {}", value.type());
  // Most are constants, and asking `known_` would have it work through every earlier node.
  if (const auto* constant = value.as<Constant>()) {
    const auto numbers = elements_of<int64_t>(constant->value.view);
    return {numbers.begin(), numbers.end()};
  }
  auto formulas = known_.dims(value);
  if (!formulas) fail_unknown();
  return std::move(*formulas);
}

std::vector<int64_t> Translation::integers(Value value) {
  std::vector<int64_t> numbers;
  for (const Dim& dim : dims(value)) numbers.push_back(dim.value());
  return numbers;
}

double Translation::number(Value value) {
  check(element_count(value.shape()) == 1, "expected one number, but found {}", value.type());
  if (const auto constant = scalar_of(value)) return *constant;
  const auto literal = known_.literal(value);
  if (!literal) fail_unknown();
  return read_as<double>(value.dtype(), literal->view.data);
}

std::optional<Dim> Translation::whole_number(Value value) {
  if (element_count(value.shape()) != 1) return std::nullopt;
  if (const auto formulas = known_.dims(value)) return formulas->front();
  if (const auto literal = known_.literal(value)) {
    const auto real = read_as<double>(value.dtype(), literal->view.data);
    if (real == std::trunc(real) && std::abs(real) < 0x1p53) return static_cast<int64_t>(real);
  } else if (value.as<Cast>() && is_float(value.dtype())) {
    if (const auto formulas = known_.dims(value.operand(0))) return formulas->front();
  }
  return std::nullopt;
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
