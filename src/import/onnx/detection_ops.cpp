// Boxes, and reading images within them or at learnt places.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/loops.h"
#include "import/onnx/op_reader.h"
#include "import/resampling.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/suppression.h"

namespace pippin::importer::onnx {
namespace {

Value element(Value list, int64_t index) { return squeeze(narrow(list, 0, index, 1), {0}); }

Value number_like(Value like, const Dim& size) {
  return cast(dim_value(like.graph(), size), like.dtype());
}

/// Null if the input is left out or empty.
Value optional_number(OpReader& op, size_t index) {
  const Value given = op.optional_input(index);
  return given && element_count(given.shape()) != 0 ? reshape(given, {}) : Value{};
}

Value import_non_max_suppression(OpReader& op) {
  Graph& graph = op.graph();
  const Value boxes = op.input(0);
  Value scores = op.input(1);
  check(boxes.rank() == 3 && scores.rank() == 3,
        "expected [batch, boxes, 4] and [batch, classes, boxes], but found {} and {}", boxes.type(),
        scores.type());
  const std::vector<Value> pairs = split(unsqueeze(boxes, {1}), -1, {2, 2});
  const Value corners =
      op.flag("center_point_box")
          ? concat({pairs[0] - pairs[1] * 0.5, pairs[0] + pairs[1] * 0.5}, -1)
          : concat({minimum(pairs[0], pairs[1]), maximum(pairs[0], pairs[1])}, -1);
  const Value most = optional_number(op, 2);
  const Value overlap = optional_number(op, 3);
  if (const Value least = optional_number(op, 4))
    scores = select(apply(Fn::less, least, scores), scores, scalar_like(scores, NAN));

  // Exporters ask for all boxes with the largest i64.
  const Dim count =
      most ? min(op.translation().sizes(clamp(most, 0, INT32_MAX))[0], scores.dim(2)) : 0;
  const Value chosen = graph.add(
      Suppress{count}, {broadcast_to(corners, {scores.dim(0), scores.dim(1), boxes.dim(1), 4}),
                        scores, broadcast_to(dim_value(graph, 0), scores.shape()),
                        overlap ? overlap : scalar_like(scores, 0)});
  const Value is_box = is_above(chosen, -1);
  const Value places = argwhere(is_box, op.translation().sizes(count_true(is_box))[0]);
  return concat({narrow(places, 1, 0, 2), unsqueeze(gather_at(chosen, as_tuples(places)), {1})}, 1);
}

/// `pool(image, box)` for each box, where the image is [channels, height, width].
Value pool_regions(OpReader& op, Value images, Value boxes,
                   const std::function<Value(Value, Value)>& pool) {
  check(op.input(0).rank() == 4, "expected [batch, channels, height, width], but found {}",
        op.input(0).type());
  const Objects regions{reshape(images, {boxes.dim(0)}),
                        reshape(boxes, {boxes.dim(0), 4}) * op.real("spatial_scale", 1)};
  return scan(op.scope(), {}, regions,
              [&](const Objects&, const Objects& region) {
                const Dim image = op.translation().sizes(cast(region[0].tensor(), DType::i64))[0];
                return Turn{.stacked = {pool(squeeze(narrow(op.input(0), 0, image, 1), {0}),
                                             region[1].tensor())}};
              })[0]
      .tensor();
}

/// The pixels along one axis that count towards each bin of a region, as [bins, taps].
struct Taps {
  Taps(OpReader& op, Value start, Value extent, const Dim& bins, const Dim& size) {
    Graph& graph = op.graph();
    const auto steps = [&](const Dim& count) { return cast(iota(graph, count), start.dtype()); };
    const Value bin = extent / number_like(extent, bins);
    const int64_t ratio = op.integer("sampling_ratio", 0);
    const Value wanted = ratio > 0 ? number_like(bin, ratio) : apply(Fn::ceil, bin);
    samples = ratio > 0 ? ratio : max(op.translation().sizes(relu(cast(wanted, DType::i32)))[0], 1);

    const Value at = start + unsqueeze(steps(bins), {1}) * bin +
                     (steps(samples) + 0.5) * bin / number_like(bin, samples);
    const Value is_inside = apply(Fn::logical_and, apply(Fn::less_equal, scalar_like(at, -1), at),
                                  apply(Fn::less_equal, at, number_like(at, size)));
    const Value counts = cast(apply(Fn::logical_and, is_inside, is_above(wanted, 0)), at.dtype());
    const Value held = minimum(relu(at), number_like(at, size - 1));
    const Value fraction = held - apply(Fn::floor, held);
    const Value below = cast(held, DType::i64);
    pixels = concat({below, minimum(below + 1, dim_value(graph, size - 1))}, 1);
    weights = concat({(-fraction + 1) * counts, fraction * counts}, 1);
  }

  Dim samples;
  Value pixels;
  Value weights;
};

/// As it is defined, the mode max takes the largest of the weighted pixels around the samples.
Value import_roi_align(OpReader& op) {
  const auto fold = choose<Reduction>("mode", op.string("mode", "avg"),
                                      {{"avg", Reduction::sum}, {"max", Reduction::max}});
  const bool is_shifted =
      choose<bool>("coordinate_transformation_mode",
                   op.string("coordinate_transformation_mode",
                             op.opset() < 16 ? "output_half_pixel" : "half_pixel"),
                   {{"half_pixel", true}, {"output_half_pixel", false}});
  return pool_regions(op, op.input(2), op.input(1), [&](Value image, Value box) {
    const auto taps_along = [&](int64_t coordinate, std::string_view bins, const Dim& size) {
      const Value start = element(box, coordinate);
      const Value extent = element(box, coordinate + 2) - start;
      return Taps(op, is_shifted ? start - 0.5 : start,
                  is_shifted ? extent : maximum(extent, scalar_like(extent, 1)),
                  op.integer(bins, 1), size);
    };
    const Taps rows = taps_along(1, "output_height", image.dim(1));
    const Taps columns = taps_along(0, "output_width", image.dim(2));
    const Value pixels = gather(gather(image, rows.pixels, 1), columns.pixels, 3);
    const Value y = reduce(fold, pixels * (unsqueeze(rows.weights, {2, 3}) * columns.weights),
                           {2, 4}, KeepDims::no);
    return fold == Reduction::sum ? y / number_like(y, rows.samples * columns.samples) : y;
  });
}

/// A bin that lies outside the image is zero.
Value import_max_roi_pool(OpReader& op) {
  const AxisList bins = op.attribute("pooled_shape").integers();
  check_length("pooled_shape", bins.size(), 2);
  const std::vector<Value> columns = split(op.input(1), 1, {1, 4});
  return pool_regions(op, columns[0], columns[1], [&](Value image, Value box) {
    const Value corners = apply(Fn::copysign, apply(Fn::floor, abs(box) + 0.5), box);
    // Pools the last axis, and puts its bins before the other spatial one.
    const auto pool_last = [&](Value x, int64_t coordinate, int64_t count) {
      const auto steps = [&](const Dim& size) { return cast(iota(x.graph(), size), x.dtype()); };
      const Value start = element(corners, coordinate);
      const Value bin = maximum(element(corners, coordinate + 2) - start + 1, scalar_like(x, 1)) /
                        static_cast<double>(count);
      const Value numbers = unsqueeze(steps(count), {1, 2});
      const Value pixels = steps(x.dim(2)) - start;
      const Value is_inside =
          apply(Fn::logical_and, apply(Fn::less_equal, apply(Fn::floor, numbers * bin), pixels),
                apply(Fn::less, pixels, apply(Fn::ceil, (numbers + 1) * bin)));
      return reduce(Reduction::max, select(is_inside, unsqueeze(x, {1}), scalar_like(x, -INFINITY)),
                    {3}, KeepDims::no);
    };
    const Value y = pool_last(pool_last(image, 0, bins[1]), 1, bins[0]);
    return select(apply(Fn::equal, y, scalar_like(y, -INFINITY)), scalar_like(y, 0), y);
  });
}

/// It samples the input at each tap of each window, and multiplies the weights by those columns.
Value import_deform_conv(OpReader& op) {
  op.ignore({"kernel_shape"});
  Graph& graph = op.graph();
  const Value x = op.input(0);
  const Value weights = op.input(1);
  const Shape window = window_of(weights, x);
  const int64_t axes = std::ssize(window);
  const AxisList pads = op.integers("pads", AxisList(2 * axes));
  check_length("pads", pads.size(), 2 * axes);
  const int64_t groups = op.integer("group", 1);
  const Conv plain{
      {op.integers("strides", AxisList(axes, 1)), op.integers("dilations", AxisList(axes, 1)),
       Shape(pads.begin(), pads.begin() + axes), Shape(pads.begin() + axes, pads.end())},
      groups};
  const Shape result = conv(x, weights, plain).shape();  // Only its type rule is of use.

  Shape grouped = in_groups(x, op.integer("offset_group", 1)).shape();
  const Dim images = grouped[0] * grouped[1];
  grouped.erase(grouped.begin());
  grouped[0] = images;
  const Dim taps = element_count(window);
  const Shape sizes(result.begin() + 2, result.end());
  const Dim points = element_count(sizes);
  const Value offsets = reshape(op.input(2), {images, taps, axes, points});
  const auto coordinate = [&](const Shape& shape, int64_t axis) {
    const Value inner =
        dim_value(graph, element_count(Shape(shape.begin() + axis + 1, shape.end())));
    return apply(Fn::mod, iota(graph, element_count(shape)) / inner, dim_value(graph, shape[axis]));
  };
  std::vector<Value> positions;
  for (int64_t a = 0; a < axes; ++a) {
    const Value usual =
        unsqueeze(coordinate(window, a), {1}) * dim_value(graph, plain.sliding.dilations[a]) +
        coordinate(sizes, a) * dim_value(graph, plain.sliding.strides[a]) -
        dim_value(graph, pads[a]);
    positions.push_back(cast(usual, x.dtype()) + squeeze(narrow(offsets, 2, a, 1), {2}));
  }

  Value columns = sample(reshape(x, grouped), unsqueeze(iota(graph, images), {1, 2}), positions,
                         {Interpolation::linear, Surround::fill});
  if (op.has_input(4)) columns = columns * reshape(op.input(4), {images, taps, points, 1});
  const Dim depth = weights.dim(1) * taps;
  const Value y =
      reshape(matmul(reshape(weights, {groups, floor_div(weights.dim(0), groups), depth}),
                     reshape(move_axis(columns, -1, 1), {x.dim(0), groups, depth, points})),
              result);
  return op.has_input(3) ? y + per_channel(op.input(3), y) : y;
}

constexpr Rule kDetectionRules[] = {
    {"DeformConv", import_deform_conv},
    {"MaxRoiPool", import_max_roi_pool},
    {"NonMaxSuppression", import_non_max_suppression},
    {"RoiAlign", import_roi_align},
};

}  // namespace

std::span<const Rule> detection_rules() { return kDetectionRules; }

}  // namespace pippin::importer::onnx
