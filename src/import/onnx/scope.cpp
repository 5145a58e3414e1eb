#include "import/onnx/scope.h"

#include <algorithm>

#include "import/limits.h"

namespace pippin::importer::onnx {
namespace {

/// A list of open length may be one of axes, and is checked when it comes.
bool may_decide(const Object& input) {
  if (input.is_sequence() || input.is_present) return false;
  const Value x = input.parts[0];
  const Dim count = element_count(x.shape());
  return count.is_constant() ? count.value() <= Scope::kMaxDecidingElements : x.rank() == 1;
}

}  // namespace

void Scope::define(std::string_view name, const Object& object, Source source) {
  Entry& entry = entries_.emplace_back(Entry{name, object, {}, source, reads()});
  check(blocks_.back().add(name, &entry).second, "two values are called \"{}\"", name);
  for (const Value value : values_of({object})) {
    const bool is_content =
        entry.keys.size() < (object.kind == Object::Kind::packed ? 1 : object.parts.size());
    const DType declared = is_content ? object.type.dtype : value.dtype();
    check(value.dtype() == declared || value.dtype() == widened(declared),
          "\"{}\" is declared as {}, but comes out as {}", name, declared, value.dtype());
    entry.keys.push_back(keys_.emplace_back(std::to_string(keys_.size())));
    translation.define(entry.keys.back(), {value, object.is_sequence() ? value.dtype() : declared});
  }
}

const Scope::Entry& Scope::find(std::string_view name) const {
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
    if (const auto* found = block->find(name)) return **found;
  }
  fail("no input, constant or earlier op gives the value \"{}\"", name);
}

Object Scope::lookup(std::string_view name) {
  const Entry& entry = *reads_.emplace_back(&find(name));
  std::vector<Value> values;
  for (const std::string_view key : entry.keys) values.push_back(translation.lookup(key).value);
  return objects_like({entry.form}, values)[0];
}

const SourceValue& Scope::lookup_tensor(std::string_view name) {
  const Entry& entry = *reads_.emplace_back(&find(name));
  if (entry.form.is_sequence() || entry.form.is_present) {
    fail("expected \"{}\" to be a tensor, but found {}", name, entry.form.description());
  }
  return translation.lookup(entry.keys[0]);
}

void Scope::in_block(const std::function<void()>& body) {
  blocks_.emplace_back();
  try {
    body();
  } catch (const Error&) {  // An op may answer it with a demand for its own inputs.
    blocks_.pop_back();
    throw;
  }
  blocks_.pop_back();
}

std::string_view Scope::keep(Value value) {
  const std::string_view key = keys_.emplace_back(std::to_string(keys_.size()));
  translation.define(key, value);
  return key;
}

void Scope::demand(std::string_view name) const {
  Undecided undecided;
  Symbols sizes;
  using Visit = std::pair<const Entry*, bool>;  // With whether only its shape matters.
  std::set<Visit> seen;
  std::vector<Visit> pending{{&find(name), false}};
  while (!pending.empty()) {
    const auto [entry, is_shape] = pending.back();
    pending.pop_back();
    if (!seen.emplace(entry, is_shape).second) continue;
    const auto [kind, first_read] = entry->source;
    if (kind == Source::Kind::loop_input && !is_shape) return;
    if (kind == Source::Kind::model_input && is_shape) {
      for (const Dim& size : entry->form.parts[0].shape()) size.collect_symbols(sizes);
    } else if (kind == Source::Kind::model_input) {
      if (!may_decide(entry->form)) return;
      undecided.elements.emplace(entry->name);
    }
    for (size_t read = first_read; read < entry->end_of_reads; ++read) {
      pending.emplace_back(reads_[read], is_shape || kind == Source::Kind::shape_op);
    }
  }
  // Sizes vary the most, so they are fixed only once the elements have proved not to be enough.
  if (undecided.elements.empty()) {
    for (const std::string& symbol : sizes) undecided.formulas.push_back(Dim::symbol(symbol));
  }
  if (!undecided.elements.empty() || !undecided.formulas.empty()) throw Undecided(undecided);
}

std::optional<int64_t> Scope::value_of(const Dim& formula) const {
  if (formula.is_constant()) return formula.value();
  const auto found = assumptions.formulas.find(to_string(formula));
  return found == assumptions.formulas.end() ? std::nullopt : std::optional(found->second);
}

void Scope::demand(const Dim& formula) const {
  Symbols symbols;
  formula.collect_symbols(symbols);
  if (std::ranges::none_of(symbols, is_new_symbol)) throw Undecided{.formulas = {formula}};
}

void Scope::count_op() {
  // Each level of loops can double the work, so a deep nest is made to reach the limit early.
  const size_t depth = counters.size();
  check_limit(op_count_ += 1 + depth * depth, kMaxListLength, "ops to translate");
}

}  // namespace pippin::importer::onnx
