// Lists. Their elements all have one shape, so a list is a tensor with its length as the first
// axis. What has not been written is zeros, and a size that is not yet known is 0. Every list may
// grow.

#include "import/coreml/op_reader.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/overwrite.h"

namespace pippin::importer::coreml {
namespace {

Dim only(const std::vector<Dim>& values, std::string_view name) {
  check_length(name, values.size(), 1);
  return values[0];
}

Value import_make_list(OpReader& op) {
  check_length("the outputs", op.output_count(), 1);
  const ValueType& type = op.operation().outputs[0].type;
  check(type.kind == ValueType::Kind::list && type.shape,
        "expected it to give a list of tensors of a fixed rank");
  Shape shape;
  for (const int64_t size : *type.shape) shape.emplace_back(std::max<int64_t>(size, 0));
  shape[0] = op.has("init_length") ? only(op.sizes("init_length"), "init_length") : 1;
  return broadcast_to(scalar(op.graph(), widened(type.dtype()), 0), shape);
}

/// The list, with room for `length` elements like those of `values`.
Value with_room(OpReader& op, Value values, const Dim& length) {
  Value list = op.input("ls");
  check(list.rank() == values.rank() && list.rank() > 0, "the list {} cannot hold {}", list.type(),
        values.type());
  const Value zero = scalar_like(list, 0);
  for (int axis = 1; axis < list.rank(); ++axis) {
    const Dim missing = values.dim(axis) - list.dim(axis);
    op.graph().require({missing * list.dim(axis), Requirement::Relation::equal, 0,
                        "the elements of a list must all have one shape"});
    list = pad(list, axis, 0, missing, zero);
  }
  return pad(list, 0, 0, max(length - list.dim(0), 0), zero);
}

Value import_list_write(OpReader& op) {
  const Dim index = only(op.sizes("index"), "index");
  const Value element = unsqueeze(op.input("value"), {0});
  const Value list = with_room(op, element, index + 1);
  return overwrite(list, narrow(list, 0, index, 1), element);
}

Value import_list_scatter(OpReader& op) {
  const Value indices = op.input("indices");
  const Value values = op.input("value");
  const Value highest = reduce(Reduction::max, indices, {0}, KeepDims::no);
  const Value list =
      with_room(op, values, only(op.translation().sizes(relu(highest + 1)), "indices"));
  return scatter(list, indices, values, 0);
}

Value import_list_length(OpReader& op) {
  return dim_value(op.graph(), op.stored("ls").dim(0), DType::i32);
}

constexpr Rule kListRules[] = {
    {"list_gather", [](OpReader& op) { return gather(op.input("ls"), op.input("indices"), 0); }},
    {"list_length", import_list_length},
    {"list_read",
     [](OpReader& op) { return gather(op.input("ls"), reshape(op.input("index"), {}), 0); }},
    {"list_scatter", import_list_scatter},
    {"list_write", import_list_write},
    {"make_list", import_make_list},
};

}  // namespace

std::span<const Rule> list_rules() { return kListRules; }

}  // namespace pippin::importer::coreml
