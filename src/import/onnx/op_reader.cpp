#include "import/onnx/op_reader.h"

namespace pippin::importer::onnx {

bool OpReader::has_input(size_t index) {
  inputs_read_ = std::max(inputs_read_, index + 1);
  return index < node_.inputs.size() && !node_.inputs[index].empty();
}

bool OpReader::has_output(size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

const SourceValue& OpReader::source(size_t index) {
  check(has_input(index), "input {} is missing", index);
  return translation_.lookup(node_.inputs[index]);
}

std::vector<Value> OpReader::inputs() {
  std::vector<Value> values{input(0)};
  for (size_t index = 1; index < node_.inputs.size(); ++index) values.push_back(input(index));
  return values;
}

const AttributeProto& OpReader::attribute(std::string_view name) {
  const auto found = node_.attributes.find(name);
  check(found != node_.attributes.end(), "the attribute {} is missing", name);
  read_.insert(found->first);
  return found->second;
}

int64_t OpReader::integer(std::string_view name, int64_t fallback) {
  return has(name) ? attribute(name).integer() : fallback;
}

bool OpReader::flag(std::string_view name, bool fallback) {
  return has(name) ? attribute(name).integer() != 0 : fallback;
}

double OpReader::real(std::string_view name, float fallback) {
  return has(name) ? attribute(name).real() : fallback;
}

std::string_view OpReader::string(std::string_view name, std::string_view fallback) {
  return has(name) ? attribute(name).string() : fallback;
}

std::vector<int64_t> OpReader::integers(std::string_view name, std::vector<int64_t> fallback) {
  return has(name) ? attribute(name).integers() : std::move(fallback);
}

Value OpReader::tensor(std::string_view name) {
  return graph().constant(attribute(name).tensor().read(file_));
}

const GraphProto& OpReader::body(std::string_view name) {
  const auto found = node_.bodies.find(name);
  check(found != node_.bodies.end(), "the graph {} is missing", name);
  read_.insert(found->first);
  return found->second;
}

std::vector<Dim> OpReader::dims(std::string_view name, size_t index) {
  if (!has(name)) return within(name, [&] { return translation_.dims(source(index).value); });
  const std::vector<int64_t> numbers = attribute(name).integers();
  return {numbers.begin(), numbers.end()};
}

std::vector<int64_t> OpReader::fixed_list(std::string_view name, size_t index) {
  if (has(name)) return attribute(name).integers();
  return within(name, [&] { return translation_.integers(source(index).value); });
}

DType OpReader::inherited_type(Value result) {
  if (result.dtype() != DType::f32) return result.dtype();
  for (size_t index = 0; index < node_.inputs.size(); ++index) {
    if (has_input(index) && is_float(source(index).declared)) return source(index).declared;
  }
  return DType::f32;
}

void OpReader::finish(const Results& results) {
  for (size_t index = inputs_read_; index < node_.inputs.size(); ++index) {
    check(!has_input(index), "input {} (\"{}\") is not supported", index, node_.inputs[index]);
  }
  for (const auto& [name, attribute] : node_.attributes) {
    check(read_.contains(name), "the attribute {} is not supported", name);
  }
  for (const auto& [name, graph] : node_.bodies) {
    check(read_.contains(name), "the attribute {} is not supported", name);
  }
  for (size_t index = 0; index < output_count(); ++index) {
    if (!has_output(index)) continue;
    check(index < results.size(), "output {} (\"{}\") is not supported", index,
          node_.outputs[index]);
    const auto& [value, declared] = results[index];
    translation_.define(node_.outputs[index],
                        {value, declared ? *declared : inherited_type(value)});
  }
}

}  // namespace pippin::importer::onnx
