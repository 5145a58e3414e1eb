#include "import/onnx/object.h"

#include "import/layers.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin::importer::onnx {

Value Object::tensor() const {
  if (is_sequence() || is_present) fail("expected a tensor, but found {}", description());
  return widen(parts[0]);
}

std::string Object::description() const {
  return text("{} {} of {}", is_present ? "an optional" : "a",
              is_sequence() ? "sequence" : "tensor", type.name());
}

int joined_rank(int a, int b) {
  if (a == Object::kAnyRank || b == Object::kAnyRank) return a == Object::kAnyRank ? b : a;
  return a == b ? a : Object::kUnknownRank;
}

void require_true(Translation& translation, Value bools, std::string problem) {
  const Value all =
      reduce(Reduction::product, cast(bools, DType::i32), axes_from(0, bools), KeepDims::no);
  bools.graph().require(
      {translation.sizes(all)[0], Requirement::Relation::equal, 1, std::move(problem)});
}

Object in_general_form(Graph& graph, Object object) {
  for (Value& part : object.parts) part = widen(part);
  if (object.kind != Object::Kind::list) return object;

  std::vector<Value> elements;
  std::vector<Dim> shapes;
  for (const Value part : object.parts) {
    elements.push_back(reshape(part, {element_count(part.shape())}));
    shapes.insert(shapes.end(), part.shape().begin(), part.shape().end());
    shapes.resize(elements.size() * kMaxRank, -1);
    object.rank = joined_rank(object.rank, part.rank());
  }
  const Extents table{std::ssize(elements), int64_t{kMaxRank}};
  if (elements.empty())
    elements = {broadcast_to(scalar(graph, widened(object.type.dtype), 0), {0})};
  object.kind = Object::Kind::packed;
  object.parts = {concat(elements, 0), graph.add(Dims{DType::i64, table, shapes})};
  return object;
}

Object unwrapped(Translation& translation, Object object) {
  if (const Value flag = std::exchange(object.is_present, {})) {
    require_true(translation, flag, "the optional is empty");
  }
  return object;
}

Object wrapped(Graph& graph, Object object) {
  if (!object.is_present) object.is_present = scalar(graph, DType::boolean, 1);
  return object;
}

std::vector<Value> values_of(const Objects& objects) {
  std::vector<Value> values;
  for (const Object& object : objects) {
    values.insert(values.end(), object.parts.begin(), object.parts.end());
    if (object.is_present) values.push_back(object.is_present);
  }
  return values;
}

Objects objects_like(Objects forms, std::span<const Value> values) {
  auto next = values.begin();
  for (Object& object : forms) {
    for (Value& part : object.parts) part = *next++;
    if (object.is_present) object.is_present = *next++;
  }
  return forms;
}

}  // namespace pippin::importer::onnx
