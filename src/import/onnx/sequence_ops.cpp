// Sequences and optionals.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/loops.h"
#include "import/onnx/op_reader.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace pippin::importer::onnx {
namespace {

using Kind = Object::Kind;

/// A longer sequence is packed, since every op on a list takes time for each of its tensors.
constexpr int64_t kLongestList = 512;

Object list_of(DataType type, std::vector<Value> tensors) {
  return {Kind::list, type, std::move(tensors)};
}

Object read_sequence(OpReader& op, size_t index) {
  Object sequence = unwrapped(op.translation(), op.object(index));
  check(sequence.is_sequence(), "expected a sequence, but found {}", sequence.description());
  return sequence;
}

Dim length_of(const Object& sequence) {
  return sequence.kind == Kind::list ? std::ssize(sequence.parts) : sequence.parts[1].dim(0);
}

/// The place in a list that `position` stands for, if that is known. It must be below `limit`.
std::optional<int64_t> fixed_place(Translation& translation, const Object& sequence, Value position,
                                   int64_t limit) {
  const auto number = translation.whole_number(position);
  if (sequence.kind != Kind::list || !number || !number->is_constant()) return std::nullopt;
  const int64_t length = std::ssize(sequence.parts);
  check(number->value() >= -length && number->value() < limit,
        "the position {} is out of range for a sequence of {}", *number, length);
  return number->value() + (number->value() < 0 ? length : 0);
}

/// The two parts of a packed sequence.
class Packed {
 public:
  Packed(Translation& translation, const Object& sequence)
      : translation_(translation),
        whole_(in_general_form(translation.graph(), sequence)),
        elements_(whole_.parts[0]),
        shapes_(whole_.parts[1]) {}

  Value at(Value position) const {
    const Value place = counted_from_start(position, 0);
    const Shape shape = measured(gather(shapes_, place, 0));
    return reshape(narrow(elements_, 0, offset_of(place), element_count(shape)), shape);
  }

  /// `other` is packed too. A null `position` means the end.
  Object with(const Packed& other, Value position) const {
    Dim place = shapes_.dim(0);
    Dim offset = elements_.dim(0);
    if (position) {
      position = counted_from_start(position, 1);
      place = size(position);
      offset = offset_of(position);
    }
    const auto spliced = [](Value all, const Dim& cut, Value middle) {
      return concat({narrow(all, 0, 0, cut), middle, narrow(all, 0, cut, all.dim(0) - cut)}, 0);
    };
    return {Kind::packed,
            whole_.type,
            {spliced(elements_, offset, other.elements_), spliced(shapes_, place, other.shapes_)},
            joined_rank(whole_.rank, other.whole_.rank)};
  }

  Object without(Value position) const {
    const Value place = counted_from_start(position, 0);
    const auto cut = [](Value all, const Dim& start, const Dim& end) {
      return concat({narrow(all, 0, 0, start), narrow(all, 0, end, all.dim(0) - end)}, 0);
    };
    return {Kind::packed,
            whole_.type,
            {cut(elements_, offset_of(place), offset_of(place + 1)),
             cut(shapes_, size(place), size(place) + 1)},
            whole_.rank};
  }

  Value stacked(int64_t axis) const {
    const Value first = gather(shapes_, dim_value(shapes_.graph(), 0), 0);
    require_true(translation_, apply(Fn::equal, shapes_, first), "the tensors differ in shape");
    Shape shape = measured(first);
    shape.insert(shape.begin(), shapes_.dim(0));
    return move_axis(reshape(elements_, shape), 0, axis);
  }

  Value concatenated(int64_t axis) const;

 private:
  Dim size(Value number) const { return translation_.sizes(number)[0]; }

  /// It is checked in each run, and may lie `beyond` the last place.
  Value counted_from_start(Value position, int64_t beyond) const {
    const Value given = cast(reshape(position, {}), DType::i64);
    const Value place =
        select(is_below(given, 0), given + dim_value(given.graph(), shapes_.dim(0)), given);
    return flat_index({place}, {shapes_.dim(0) + beyond}, Negative::refused);
  }

  Dim offset_of(Value place) const {
    const Value counts = reduce(Reduction::product, abs(shapes_), {1}, KeepDims::no);
    const Value is_earlier = apply(Fn::less, iota(place.graph(), shapes_.dim(0)), place);
    return size(reduce(Reduction::sum, counts * cast(is_earlier, DType::i64), {0}, KeepDims::no));
  }

  Shape measured(Value row) const {
    check(whole_.rank >= 0,
          "the rank of the sequence's tensors is unknown, or is not the same for all");
    require_true(translation_, is_below(slice(row, 0, whole_.rank, {}), 0),
                 text("expected a tensor of rank {} in the sequence", whole_.rank));
    return translation_.sizes(narrow(row, 0, 0, whole_.rank));
  }

  Translation& translation_;
  Object whole_;
  Value elements_;
  Value shapes_;
};

/// For a tensor of `shape` that is cut into `lengths` along `axis`: its rows, which are its slices
/// along the axes after that, and the place of each among those of the packed sequence.
struct Rows {
  Rows(const Shape& shape, int axis, Value lengths) {
    Graph& graph = lengths.graph();
    const Dim outer = element_count(Shape(shape.begin(), shape.begin() + axis));
    const Dim& total = shape[axis];
    matrix = {outer * total, element_count(Shape(shape.begin() + axis + 1, shape.end()))};

    const Value ends = cumsum(lengths, 0);
    const Value one = dim_value(graph, 1);
    const Value endings = scatter(broadcast_to(one - one, {total + 1}), ends,
                                  broadcast_to(one, ends.shape()), 0, Update::add);
    const Value pieces = narrow(cumsum(endings, 0), 0, 0, total);
    const Value starts = gather(ends - lengths, pieces, 0);
    const Value within = unsqueeze(iota(graph, outer), {1}) * gather(lengths, pieces, 0) +
                         iota(graph, total) - starts;
    places = reshape(starts * dim_value(graph, outer) + within, {matrix[0]});
  }

  Shape matrix;
  Value places;
};

Value Packed::concatenated(int64_t axis) const {
  const Value first = gather(shapes_, dim_value(shapes_.graph(), 0), 0);
  Shape shape = measured(first);
  check(axis >= -whole_.rank && axis < whole_.rank, "axis {} is out of range for rank {}", axis,
        whole_.rank);
  const auto along = static_cast<int>(axis < 0 ? axis + whole_.rank : axis);
  const Value is_along =
      apply(Fn::equal, iota(first.graph(), kMaxRank), dim_value(first.graph(), along));
  require_true(translation_, apply(Fn::logical_or, is_along, apply(Fn::equal, shapes_, first)),
               "the tensors differ off the axis");
  const Value lengths = squeeze(narrow(shapes_, 1, along, 1), {1});
  shape[along] = size(reduce(Reduction::sum, lengths, {0}, KeepDims::no));
  if (along == 0) return reshape(elements_, shape);
  const Rows rows(shape, along, lengths);
  return reshape(gather(reshape(elements_, rows.matrix), rows.places, 0), shape);
}

Object tensor_at(Translation& translation, const Object& sequence, Value position) {
  const auto place = fixed_place(translation, sequence, position, std::ssize(sequence.parts));
  return {place ? sequence.parts[*place] : Packed(translation, sequence).at(position),
          sequence.type};
}

/// A null `position` means the end.
Object inserted(Translation& translation, Object sequence, const Object& tensor, Value position) {
  check(tensor.type == sequence.type, "{} cannot hold {}", sequence.description(),
        tensor.description());
  const int64_t length = std::ssize(sequence.parts);
  const auto place =
      fixed_place(translation, sequence,
                  position ? position : dim_value(translation.graph(), length), length + 1);
  if (!place || length == kLongestList) {
    return Packed(translation, sequence)
        .with(Packed(translation, list_of(tensor.type, {tensor.tensor()})), position);
  }
  sequence.parts.insert(sequence.parts.begin() + *place, tensor.tensor());
  return sequence;
}

Results import_sequence_construct(OpReader& op) {
  for (size_t i = 1; i < op.input_count(); ++i)
    check(op.type_of(i) == op.type_of(0), "the element types differ");
  return op.give({list_of(op.type_of(0), op.inputs())});
}

Results import_sequence_erase(OpReader& op) {
  Object sequence = read_sequence(op, 0);
  const Value position = op.has_input(1) ? op.input(1) : dim_value(op.graph(), -1);
  const auto place = fixed_place(op.translation(), sequence, position, std::ssize(sequence.parts));
  if (!place) return op.give({Packed(op.translation(), sequence).without(position)});
  sequence.parts.erase(sequence.parts.begin() + *place);
  return op.give({sequence});
}

Value import_concat_from_sequence(OpReader& op) {
  Object sequence = read_sequence(op, 0);
  const int64_t axis = op.attribute("axis").integer();
  const bool stacks = op.flag("new_axis");
  if (sequence.kind == Kind::packed) {
    const Packed packed(op.translation(), sequence);
    return stacks ? packed.stacked(axis) : packed.concatenated(axis);
  }
  for (Value& part : sequence.parts) part = stacks ? unsqueeze(part, {axis}) : part;
  return concat(sequence.parts, axis);
}

/// The length of each piece of an axis.
Value read_lengths(OpReader& op, const Dim& total) {
  Graph& graph = op.graph();
  const Value given = op.has_input(1) ? cast(op.input(1), DType::i64) : dim_value(graph, 1);
  check(given.rank() <= 1, "expected split to be a number or a list, but found {}", given.type());
  if (given.rank() == 1) return given;
  const Dim each = op.translation().sizes(given)[0];
  graph.require({1, Requirement::Relation::at_most, each, "split must be positive"});
  return minimum(dim_value(graph, total) - iota(graph, ceil_div(total, each)) * given, given);
}

Results import_split_to_sequence(OpReader& op) {
  Graph& graph = op.graph();
  const Value x = op.input(0);
  const int axis = x.axis(op.integer("axis", 0));
  const bool drops_axis = !op.flag("keepdims", true) && !op.has_input(1);
  const Value lengths = read_lengths(op, x.dim(axis));
  const Dim& count = lengths.dim(0);
  if (count.is_constant() && count.value() <= kLongestList) {
    std::vector<Value> pieces = split(x, axis, op.translation().sizes(lengths));
    for (Value& piece : pieces) piece = drops_axis ? squeeze(piece, {axis}) : piece;
    return op.give({list_of(op.type_of(0), pieces)});
  }

  const Value sum = reduce(Reduction::sum, lengths, {0}, KeepDims::no);
  require_true(op.translation(),
               apply(Fn::logical_and, is_above(lengths, -1),
                     apply(Fn::equal, sum, dim_value(graph, x.dim(axis)))),
               "the parts do not add up to the axis");
  Shape shape = x.shape();
  if (drops_axis) shape.erase(shape.begin() + axis);
  const auto rank = static_cast<int>(shape.size());
  shape.resize(kMaxRank, -1);
  const Value is_along =
      apply(Fn::equal, iota(graph, kMaxRank), dim_value(graph, drops_axis ? -1 : axis));
  const Value shapes = select(is_along, unsqueeze(lengths, {1}), dims_value(graph, shape));
  const Rows rows(x.shape(), axis, lengths);
  const Value matrix = reshape(x, rows.matrix);
  const Value elements =
      reshape(scatter(matrix, rows.places, matrix, 0), {element_count(x.shape())});
  return op.give({Object(Kind::packed, op.type_of(0), {elements, shapes}, rank)});
}

Results import_sequence_map(OpReader& op) {
  const GraphProto& body = op.body("body");
  const Dim length = length_of(read_sequence(op, 0));
  for (size_t i = 1; i < op.input_count(); ++i) {
    if (!op.object(i).is_sequence()) continue;
    op.graph().require({length_of(op.object(i)), Requirement::Relation::equal, length,
                        "the sequences differ in length"});
  }
  Objects empty;
  for (const auto& [name, type] : body.outputs) {
    check(type.element.has_value(), "the body's output \"{}\" has no element type", name);
    empty.push_back(list_of(DataType(*type.element), {}));
  }
  return op.give(
      repeat(op.scope(), {dim_value(op.graph(), length)}, empty, [&](Value index, Objects results) {
        Objects arguments;
        for (size_t i = 0; i < op.input_count(); ++i) {
          const Object input = op.object(i);
          arguments.push_back(input.is_sequence() ? tensor_at(op.translation(), input, index)
                                                  : input);
        }
        const Objects outputs = translate_body(op.scope(), body, arguments);
        for (size_t i = 0; i < outputs.size(); ++i)
          results[i] = inserted(op.translation(), results[i], outputs[i], {});
        return Turn{results};
      }));
}

/// An empty optional holds a stand-in of its type.
Results import_optional(OpReader& op) {
  op.ignore({"type"});
  if (op.has_input(0)) return op.give({wrapped(op.graph(), op.object(0))});
  const TypeProto type = op.attribute("type").type();
  check(type.is_supported && type.element,
        "expected the type of a tensor or of a sequence of tensors");
  const DataType element(*type.element);
  const Shape shape(type.shape ? type.shape->size() : 0, 0);
  Object empty = type.is_sequence
                     ? list_of(element, {})
                     : Object(broadcast_to(scalar(op.graph(), element.dtype, 0), shape), element);
  empty.is_present = scalar(op.graph(), DType::boolean, 0);
  return op.give({empty});
}

Value import_optional_has_element(OpReader& op) {
  return op.has_input(0) ? wrapped(op.graph(), op.object(0)).is_present
                         : scalar(op.graph(), DType::boolean, 0);
}

constexpr Rule kSequenceRules[] = {
    {"ConcatFromSequence", import_concat_from_sequence},
    {"Identity", [](OpReader& op) { return op.give({op.object(0)}); }},
    {"Optional", import_optional},
    {"OptionalGetElement",
     [](OpReader& op) { return op.give({unwrapped(op.translation(), op.object(0))}); }},
    {"OptionalHasElement", import_optional_has_element},
    {"SequenceAt",
     [](OpReader& op) {
       return op.give({tensor_at(op.translation(), read_sequence(op, 0), op.input(1))});
     }},
    {"SequenceConstruct", import_sequence_construct},
    {"SequenceEmpty",
     [](OpReader& op) { return op.give({list_of(op.data_type("dtype", DType::f32), {})}); }},
    {"SequenceErase", import_sequence_erase},
    {"SequenceInsert",
     [](OpReader& op) {
       return op.give(
           {inserted(op.translation(), read_sequence(op, 0), op.object(1), op.optional_input(2))});
     }},
    {"SequenceLength",
     [](OpReader& op) { return dim_value(op.graph(), length_of(read_sequence(op, 0))); }},
    {"SequenceMap", import_sequence_map},
    {"SplitToSequence", import_split_to_sequence},
};

}  // namespace

std::span<const Rule> sequence_rules() { return kSequenceRules; }

}  // namespace pippin::importer::onnx
