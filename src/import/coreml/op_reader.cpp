#include "import/coreml/op_reader.h"

namespace pippin::importer::coreml {

bool OpReader::has(std::string_view name) const {
  const auto found = op_.inputs.find(name);
  return found != op_.inputs.end() && !found->second.empty();
}

const Binding& OpReader::binding(std::string_view name) const {
  check(has(name), "the input {} is missing", name);
  const std::vector<Binding>& bindings = op_.inputs.at(name);
  check(bindings.size() == 1, "expected one value for {}, but found {}", name, bindings.size());
  return bindings.front();
}

Value OpReader::value_of(const Binding& binding) const {
  if (const auto* name = std::get_if<std::string_view>(&binding)) {
    check(!scope_.words.contains(*name), "expected \"{}\" to be a tensor of numbers", *name);
    return translation().lookup(*name).value;
  }
  return std::get<ValueProto>(binding).add_to(graph(), scope_.file);
}

const ValueProto& OpReader::word(std::string_view name) const {
  const Binding& given = binding(name);
  if (const auto* constant = std::get_if<ValueProto>(&given)) return *constant;
  const auto found = scope_.words.find(std::get<std::string_view>(given));
  check(found != scope_.words.end(), "expected {} to be a constant string or list", name);
  return found->second;
}

std::vector<Value> OpReader::inputs(std::string_view name) const {
  check(has(name), "the input {} is missing", name);
  std::vector<Value> values;
  for (const Binding& binding : op_.inputs.at(name)) values.push_back(widen(value_of(binding)));
  return values;
}

Value OpReader::attribute(std::string_view name) const {
  const auto found = op_.attributes.find(name);
  check(found != op_.attributes.end(), "the attribute {} is missing", name);
  return value_of(found->second);
}

std::vector<Dim> OpReader::dims(std::string_view name) const {
  const Value value = stored(name);
  return within(name, [&] { return translation().dims(value); });
}

std::vector<Dim> OpReader::sizes(std::string_view name) const {
  const Value value = stored(name);
  return within(name, [&] { return translation().sizes(value); });
}

std::vector<int64_t> OpReader::integers(std::string_view name) const {
  const Value value = stored(name);
  return within(name, [&] { return translation().integers(value); });
}

std::vector<int64_t> OpReader::integers(std::string_view name,
                                        std::vector<int64_t> fallback) const {
  return has(name) ? integers(name) : std::move(fallback);
}

int64_t OpReader::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const std::vector<int64_t> numbers = integers(name);
  check_length(name, numbers.size(), 1);
  return numbers.front();
}

double OpReader::number(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Value value = stored(name);
  return within(name, [&] { return translation().number(value); });
}

std::string_view OpReader::string(std::string_view name, std::string_view fallback) const {
  if (!fallback.empty() && !has(name)) return fallback;
  const ValueProto& value = word(name);
  return within(name, [&] { return value.string(); });
}

std::vector<std::string> OpReader::labels(std::string_view name) const {
  return word(name).labels();
}

void OpReader::finish(const Results& results) const {
  check(results.size() == output_count(), "expected {} outputs, but found {}", results.size(),
        output_count());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [name, type] = op_.outputs[i];
    translation().define(name, {results[i], type.dtype()});
  }
}

}  // namespace pippin::importer::coreml
