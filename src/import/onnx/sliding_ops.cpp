// Convolution and pooling, and the ops that undo them.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "import/onnx/quantization.h"
#include "ops/conv_transpose.h"
#include "ops/indexing.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

Padding read_padding(OpReader& op) {
  return choose<Padding>("auto_pad", op.string("auto_pad", "NOTSET"),
                         {{"NOTSET", Padding::given},
                          {"VALID", Padding::none},
                          {"SAME_UPPER", Padding::same_upper},
                          {"SAME_LOWER", Padding::same_lower}});
}

Sliding read_sliding(OpReader& op, Value x, const Shape& window, Padding padding) {
  const size_t axes = spatial_rank(x);
  const std::vector<int64_t> ones(axes, 1);
  const auto pads = op.integers("pads", std::vector<int64_t>(2 * axes, 0));
  check_length("pads", pads.size(), 2 * axes);
  const auto middle = pads.begin() + std::ssize(ones);
  const Sliding given{.strides = op.integers("strides", ones),
                      .dilations = op.integers("dilations", ones),
                      .before = Shape(pads.begin(), middle),
                      .after = Shape(middle, pads.end())};
  return padded(given, padding, x, window);
}

Shape read_window(OpReader& op, Value weights, Value x) {
  const Shape window = window_of(weights, x);
  if (const auto actual = static_extents(window)) {
    const Extents stated = op.integers("kernel_shape", {actual->begin(), actual->end()});
    check(stated == *actual, "kernel_shape is {}, but the weights are {}", stated, weights.type());
  }
  op.ignore({"kernel_shape"});
  return window;
}

Value import_conv(OpReader& op) {
  const Value x = op.input(0);
  const Value weights = op.input(1);
  const Value y = conv(x, weights, read_conv(op, x, weights));
  return op.has_input(2) ? y + per_channel(op.input(2), y) : y;
}

/// Where the result's sizes are stated, or follow from `auto_pad`, they decide the padding.
Value import_conv_transpose(OpReader& op) {
  const Value x = op.input(0);
  const Value weights = op.input(1);
  const Shape window = read_window(op, weights, x);
  const size_t axes = window.size();
  const Padding padding = read_padding(op);
  const bool is_stated = op.has("output_shape");
  const bool is_same = padding == Padding::same_upper || padding == Padding::same_lower;
  Sliding sliding = read_sliding(op, x, window, is_stated || is_same ? Padding::none : padding);
  Shape sizes = transposed_sizes(x, window, sliding, op.integers("output_padding", AxisList(axes)));
  if (is_stated || is_same) {
    const AxisList stated = op.integers("output_shape", AxisList(axes));
    check_length("output_shape", stated.size(), axes);
    for (size_t a = 0; a < axes; ++a) {
      const Dim size = is_stated ? stated[a] : x.shape()[a + 2] * sliding.strides[a];
      const Dim total = op.fixed(max(sizes[a] - size, 0));
      sliding.before[a] = floor_div(padding == Padding::same_upper ? total : total + 1, 2);
      sizes[a] = size;
    }
  }
  return conv_transpose(x, weights, op.optional_input(2), {sliding, op.integer("group", 1)}, sizes);
}

Pool read_pool(OpReader& op, Value x, Pool::Kind kind) {
  const Extents window = op.attribute("kernel_shape").integers();
  const Padding padding = read_padding(op);
  Pool pooling{kind, window, read_sliding(op, x, shape_of(window), padding)};
  if (op.flag("ceil_mode") && padding == Padding::given) {
    for (size_t axis = 0; axis < window.size(); ++axis) {
      pooling.overhang.push_back(ceil_mode_overhang(pooling, x, axis, LateWindow::dropped));
    }
  }
  return pooling;
}

Results import_max_pool(OpReader& op) {
  const Value x = op.input(0);
  const Pool pooling = read_pool(op, x, Pool::Kind::max);
  const Value peaks = pool(x, pooling);
  const bool is_column_major = op.flag("storage_order");
  if (!op.has_output(1)) return {peaks};
  const Value numbers = iota(op.graph(), element_count(x.shape()));
  const Value places = places_of_peaks(x, pooling, peaks, reshape(numbers, x.shape()));
  if (!is_column_major) return {peaks, places};

  AxisList mirrored = axes_from(0, x);
  std::reverse(mirrored.begin() + 2, mirrored.end());
  const Value by_columns = transpose(reshape(numbers, transpose(x, mirrored).shape()), mirrored);
  return {peaks, gather(reshape(by_columns, numbers.shape()), places, 0)};
}

Value import_lp_pool(OpReader& op) {
  // What ceil mode adds becomes padding, so that every window has the same count.
  Pool pooling = read_pool(op, op.input(0), Pool::Kind::padded_average);
  for (size_t a = 0; a < pooling.overhang.size(); ++a) {
    pooling.sliding.after[a] = pooling.sliding.after[a] + pooling.overhang[a];
  }
  pooling.overhang.clear();
  return power_pool(abs(op.input(0)), pooling, static_cast<double>(op.integer("p", 2)));
}

Value import_max_unpool(OpReader& op) {
  const Value x = op.input(0);
  const Shape window = shape_of(op.attribute("kernel_shape").integers());
  const Sliding sliding = read_sliding(op, x, window, Padding::given);
  Shape shape = transposed_sizes(x, window, sliding, AxisList(window.size()));
  shape.insert(shape.begin(), {x.dim(0), x.dim(1)});
  if (op.has_input(2)) shape = op.translation().sizes(op.input(2));
  check_length("output_shape", shape.size(), x.rank());
  const Value zeros = reshape(broadcast_to(scalar_like(x, 0), shape), {element_count(shape)});
  return reshape(scatter_at(zeros, {op.input(1)}, x, Update::replace, Negative::refused), shape);
}

/// Adds each element of each window to the pixel that it came from.
Value import_col2im(OpReader& op) {
  const Value x = op.input(0);
  check(x.rank() == 3, "expected [batch, channels · taps, windows], but found {}", x.type());
  const Shape image = op.translation().sizes(op.input(1));
  const Extents window = op.fixed_list("block_shape", 2);
  Shape padded{x.dim(0), floor_div(x.dim(1), element_count(window))};
  padded.insert(padded.end(), image.begin(), image.end());
  const Value zero = scalar_like(x, 0);
  const auto [strides, dilations, before, after] =
      read_sliding(op, broadcast_to(zero, padded), shape_of(window), Padding::given);
  for (size_t a = 0; a < image.size(); ++a) padded[a + 2] = before[a] + image[a] + after[a];

  const Shape plane(padded.begin() + 2, padded.end());
  Value places = reshape(iota(op.graph(), element_count(plane)), plane);
  for (int a = 0; a < std::ssize(image); ++a)
    places = op.graph().add(Windows{a, window[a], strides[a], dilations[a]}, {places});
  places = transpose(reshape(places, {x.dim(2), element_count(window)}));
  const Value zeros = broadcast_to(zero, {padded[0], padded[1], element_count(plane)});
  const Value columns = reshape(x, {padded[0], padded[1], places.dim(0), places.dim(1)});
  Value y = reshape(scatter(zeros, places, columns, 2, Update::add), padded);
  for (int a = 0; a < std::ssize(image); ++a) y = narrow(y, a + 2, before[a], image[a]);
  return y;
}

constexpr Rule kSlidingRules[] = {
    {"AveragePool", [](OpReader& op) { return average_pool(op, op.input(0)); }},
    {"Col2Im", import_col2im},
    {"Conv", import_conv},
    {"ConvTranspose", import_conv_transpose},
    {"LpPool", import_lp_pool},
    {"MaxPool", import_max_pool},
    {"MaxUnpool", import_max_unpool},
};

}  // namespace

Conv read_conv(OpReader& op, Value x, Value weights) {
  return {read_sliding(op, x, read_window(op, weights, x), read_padding(op)),
          op.integer("group", 1)};
}

Value average_pool(OpReader& op, Value x) {
  using enum Pool::Kind;
  const Pool pooling = read_pool(op, x, op.flag("count_include_pad") ? padded_average : average);
  for (size_t a = 0; a < pooling.overhang.size(); ++a) {
    if (pooling.kind == average || pooling.sliding.dilations[a] == 1) continue;
    op.graph().require(
        {pooling.overhang[a], Requirement::Relation::equal, 0,
         "with count_include_pad, ONNX and ONNX Runtime disagree on the average of a "
         "dilated window that ceil_mode lets overhang; pad the input instead"});
  }
  return pool(x, pooling);
}

std::span<const Rule> sliding_rules() { return kSlidingRules; }

}  // namespace pippin::importer::onnx
