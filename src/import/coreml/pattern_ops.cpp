// Ops that lay elements out in a pattern: blocks, windows, bands and sequences.

#include "import/activations.h"
#include "import/arranging.h"
#include "import/coreml/op_reader.h"
#include "ops/axes.h"
#include "ops/movement.h"

namespace pippin::importer::coreml {
namespace {

/// The height and the width of a block, for images `x`.
std::pair<Dim, Dim> read_block(OpReader& op, Value x) {
  check(x.rank() == 4, "expected [batch, channels, height, width], but found {}", x.type());
  const std::vector<int64_t> block = op.integers("block_shape");
  check_length("block_shape", block.size(), 2);
  check(block[0] > 0 && block[1] > 0, "expected a positive block, but found [{}]", joined(block));
  return {block[0], block[1]};
}

/// Top, bottom, left and right.
std::vector<Dim> read_margins(OpReader& op, std::string_view name) {
  std::vector<Dim> margins = op.dims(name);
  check_length(name, margins.size(), 4);
  return margins;
}

Value import_space_to_batch(OpReader& op) {
  Value x = op.input("x");
  const auto [down, across] = read_block(op, x);
  const std::vector<Dim> margins = read_margins(op, "paddings");
  x = pad(x, 2, margins[0], margins[1], scalar_like(x, 0));
  x = pad(x, 3, margins[2], margins[3], scalar_like(x, 0));
  const Dim h = floor_div(x.dim(2), down);
  const Dim w = floor_div(x.dim(3), across);
  const Value blocks = reshape(x, {x.dim(0), x.dim(1), h, down, w, across});
  return reshape(transpose(blocks, {3, 5, 0, 1, 2, 4}), {x.dim(0) * down * across, x.dim(1), h, w});
}

Value import_batch_to_space(OpReader& op) {
  Value x = op.input("x");
  const auto [down, across] = read_block(op, x);
  const std::vector<Dim> margins = read_margins(op, "crops");
  const Dim n = floor_div(x.dim(0), down * across);
  const Value blocks = reshape(x, {down, across, n, x.dim(1), x.dim(2), x.dim(3)});
  x = reshape(transpose(blocks, {2, 3, 4, 0, 5, 1}),
              {n, x.dim(1), x.dim(2) * down, x.dim(3) * across});
  x = narrow(x, 2, margins[0], x.dim(2) - margins[0] - margins[1]);
  return narrow(x, 3, margins[2], x.dim(3) - margins[2] - margins[3]);
}

Value import_sliding_windows(OpReader& op) {
  const Value x = op.input("x");
  const Windows windows{x.axis(op.integer("axis")), op.integer("size"), op.integer("stride", 1)};
  return move_axis(op.graph().add(windows, {x}), -1, windows.axis + 1);
}

Value import_reverse_sequence(OpReader& op) {
  const Value x = op.input("x");
  return reverse_sequences(x, op.input("lengths"), op.integer("batch_axis", 0),
                           op.integer("seq_axis", 0));
}

/// A negative number of diagonals means all of them.
Value import_band_part(OpReader& op) {
  Value x = op.input("x");
  const Value rows = unsqueeze(iota(op.graph(), x.dim(-2)), {1});
  const Value diagonal = iota(op.graph(), x.dim(-1)) - rows;
  const Value zero = scalar_like(x, 0);
  const double lower = op.number("lower", -1);
  const double upper = op.number("upper", -1);
  if (lower >= 0) x = select(is_below(diagonal, -lower), zero, x);
  return upper >= 0 ? select(is_above(diagonal, upper), zero, x) : x;
}

/// An index that is out of range turns nothing on.
Value import_one_hot(OpReader& op) {
  const std::vector<Dim> size = op.dims("one_hot_vector_size");
  check_length("one_hot_vector_size", size.size(), 1);
  const int64_t axis = op.integer("axis", -1);
  const Value indices = unsqueeze(cast(op.input("indices"), DType::i64), {axis});
  Shape along(indices.rank(), 1);
  along[indices.axis(axis)] = size[0];
  const Value is_on = apply(Fn::equal, indices, reshape(iota(op.graph(), size[0]), along));
  const Value on = op.has("on_value") ? op.input("on_value") : scalar(op.graph(), DType::i32, 1);
  return select(is_on, on, op.has("off_value") ? op.input("off_value") : scalar_like(on, 0));
}

/// The shape is a slice of each reference's shape, one after another.
Value import_reshape_like(OpReader& op) {
  const std::vector<Value> references = op.inputs("ref_tensors");
  const auto one_each = [&](std::string_view name) {
    std::vector<int64_t> numbers;
    for (const Value value : op.inputs(name)) {
      for (const int64_t number : op.translation().integers(value)) numbers.push_back(number);
    }
    check_length(name, numbers.size(), references.size());
    return numbers;
  };
  const auto begins = one_each("begins");
  const auto ends = one_each("ends");
  const auto end_masks = one_each("end_masks");

  Shape shape;
  for (size_t i = 0; i < references.size(); ++i) {
    const int64_t rank = references[i].rank();
    const auto bound = [&](int64_t at) {
      return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
    };
    const int64_t end = end_masks[i] != 0 ? rank : bound(ends[i]);
    for (int64_t axis = bound(begins[i]); axis < end; ++axis) {
      shape.push_back(references[i].dim(axis));
    }
  }
  return reshape(op.input("x"), shape);
}

constexpr Rule kPatternRules[] = {
    {"band_part", import_band_part},
    {"batch_to_space", import_batch_to_space},
    {"one_hot", import_one_hot},
    {"reshape_like", import_reshape_like},
    {"reverse_sequence", import_reverse_sequence},
    {"sliding_windows", import_sliding_windows},
    {"space_to_batch", import_space_to_batch},
};

}  // namespace

std::span<const Rule> pattern_rules() { return kPatternRules; }

}  // namespace pippin::importer::coreml
