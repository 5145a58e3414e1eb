#include "import/onnx/op_reader.h"

#include "ops/views.h"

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
  return scope_.lookup_tensor(node_.inputs[index]);
}

Object OpReader::object(size_t index) {
  check(has_input(index), "input {} is missing", index);
  return scope_.lookup(node_.inputs[index]);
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

Result OpReader::tensor(std::string_view name) {
  const TensorProto tensor = attribute(name).tensor();
  return {constant_of(graph(), tensor, file()), DataType(tensor.type)};
}

DataType OpReader::data_type(std::string_view name, DataType fallback) {
  const int64_t code = integer(name, 0);
  return code == 0 ? fallback : DataType(element_type(code));
}

const GraphProto& OpReader::body(std::string_view name) {
  const auto found = node_.bodies.find(name);
  check(found != node_.bodies.end(), "the graph {} is missing", name);
  read_.insert(found->first);
  return found->second;
}

std::vector<Dim> OpReader::dims(std::string_view name, size_t index) {
  if (has(name)) {
    const std::vector<int64_t> numbers = attribute(name).integers();
    return {numbers.begin(), numbers.end()};
  }
  return within(name, [&] {
    const Value list = source(index).value;
    if (static_extents(list.shape())) return translation().dims(list);
    return translation().dims(reshape(list, {fixed(element_count(list.shape()))}));
  });
}

std::vector<int64_t> OpReader::fixed_list(std::string_view name, size_t index) {
  if (has(name)) return attribute(name).integers();
  return within(name, [&] {
    const Value list = source(index).value;
    if (!translation().is_known(list)) {
      demand(index);
      return translation().integers(list);  // It throws.
    }
    std::vector<int64_t> numbers;
    for (const Dim& formula : translation().dims(list)) numbers.push_back(fixed(formula));
    return numbers;
  });
}

std::vector<double> OpReader::fixed_reals(std::string_view name, size_t index) {
  if (has(name)) {
    const std::vector<float> reals = attribute(name).reals();
    return {reals.begin(), reals.end()};
  }
  return within(name, [&] {
    const Value list = input(index);
    if (!translation().is_known(list)) demand(index);
    const int64_t count = fixed(element_count(list.shape()));
    check(count <= Scope::kMaxDecidingElements, "expected a short list, but found {}", list.type());
    std::vector<double> reals;
    for (int64_t i = 0; i < count; ++i) {
      reals.push_back(translation().number(narrow(reshape(list, {count}), 0, i, 1)));
    }
    return reals;
  });
}

int64_t OpReader::fixed(const Dim& size) const {
  if (const auto value = scope_.value_of(size)) return *value;
  scope_.demand(size);
  throw Error("a size must be known before a run, but depends on the elements of an input",
              "export the model with fixed sizes");
}

Results OpReader::give(Objects outputs) {
  outputs_ = std::move(outputs);
  return {};
}

/// An op that takes a small type, and doesn't say what becomes of it, only moves its elements.
DataType OpReader::inherited_type(Value result) {
  if (has_input(0) && type_of(0).small && type_of(0).dtype == result.dtype()) return type_of(0);
  if (result.dtype() != DType::f32) return result.dtype();
  for (size_t index = 0; index < node_.inputs.size(); ++index) {
    if (has_input(index) && is_float(type_of(index).dtype)) return type_of(index).dtype;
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
  const auto object_of = [&](const Result& result) {
    return Object(result.value, result.declared ? *result.declared : inherited_type(result.value));
  };
  using enum Scope::Source::Kind;
  const bool reads_only_shapes = node_.type == "Shape" || node_.type == "Size";
  for (size_t index = 0; index < output_count(); ++index) {
    if (!has_output(index)) continue;
    check(index < std::max(results.size(), outputs_.size()), "output {} (\"{}\") is not supported",
          index, node_.outputs[index]);
    scope_.define(node_.outputs[index],
                  results.empty() ? outputs_[index] : object_of(results[index]),
                  {reads_only_shapes ? shape_op : op, first_read_});
  }
}

}  // namespace pippin::importer::onnx
