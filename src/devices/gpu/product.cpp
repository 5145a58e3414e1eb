// Matmul and conv, with an epilogue. Both are a batch of products of a [rows, depth] and a
// [depth, columns] matrix. A conv's batch is its groups, and it sums over its window's taps too.

#include <algorithm>

#include "devices/gpu/kernels.h"
#include "devices/gpu/window.h"
#include "ops/matmul.h"

namespace pippin::gpu {
namespace {

constexpr int64_t kTile = 64;

// A group computes 64 × 64 results, 4 × 4 in each thread, from tiles 16 deep. Each thread fetches
// four elements of one line of each tile, and neighbouring threads take neighbours in memory.
constexpr std::string_view kTiled = R"(
  typedef i64 Index;
  SHARED $T left[16][68];
  SHARED $T right[16][68];
  const Index across = (p.columns + 63) / 64, down = (p.rows + 63) / 64;
  const Index band = QUOTIENT(GROUP, across), batch = QUOTIENT(band, down);
  const Index first_row = (band - batch * down) * 64, first_column = (GROUP - band * across) * 64;
  const int y = THREAD / 16 * 4, x = THREAD % 16 * 4;
  const int a_line = p.steps[0] == 1 ? THREAD / 4 : THREAD % 64;
  const int a_deep = 4 * (p.steps[0] == 1 ? THREAD % 4 : THREAD / 64);
  const int b_line = p.b_step == 1 ? THREAD / 4 : THREAD % 64;
  const int b_deep = 4 * (p.b_step == 1 ? THREAD % 4 : THREAD / 64);
  const bool has_row = first_row + a_line < p.rows, has_column = first_column + b_line < p.columns;
  const Index row = batch * p.batch_rows + (has_row ? first_row + a_line : 0);
  LOCATE(row);
  GLOBAL const $A* const a = PLACE($A, 0) + batch * p.a_batch;
  GLOBAL const $B* const b = PLACE($B, 1) + (batch * p.batch_columns + first_column + b_line) * p.steps[1];
  $start
  $T sums[4][4] = {{0}};
  for (Index tap = 0; tap < p.taps; ++tap) {
    Index a_at = 0, b_at = 0;
    bool is_inside = has_row;
    $tap
    for (Index k = 0; k < p.depth; k += 16) {
      EACH(i, 4) {
        const Index ka = k + a_deep + i, kb = k + b_deep + i;
        left[a_deep + i][a_line] = is_inside && ka < p.depth ? $a : 0;
        right[b_deep + i][b_line] = has_column && kb < p.depth ? $b : 0;
      }
      BARRIER;
      MULTIPLY(sums, left, right, $fma);
      BARRIER;
    }
  }
  EACH(r, 4) if (first_row + y + r < p.rows) {
    LOCATE(batch * p.batch_rows + first_row + y + r);
    EACH(c, 4) if (first_column + x + c < p.columns) {
      const Index column = batch * p.batch_columns + first_column + x + c;
      $T sum = sums[r][c];
      $epilogue
    }
  }
)";

// A thread for each result, where a conv has too few channels in a group to fill a tile.
constexpr std::string_view kDirect = R"(
  typedef i64 Index;
  const Index width = p.batches * p.columns;
  if (ITEM >= p.rows * width) return;
  const Index row = QUOTIENT(ITEM, width), column = ITEM - row * width;
  LOCATE(row);
  GLOBAL const $A* const a = PLACE($A, 0) + QUOTIENT(column, p.columns) * p.a_batch;
  GLOBAL const $B* const b = PLACE($B, 1) + column * p.steps[1];
  $start
  $T sum = 0;
  for (Index tap = 0; tap < p.taps; ++tap) {
    Index a_at = 0, b_at = 0;
    bool is_inside = true;
    $tap
    for (Index ka = 0, kb = 0; ka < p.depth; ++ka, ++kb) sum = $fma(is_inside ? $a : 0, $b, sum);
  }
  $epilogue
)";

/// The sizes of a problem, in the order of the kernels' words.
struct Geometry {
  static constexpr std::string_view kFields =
      "batches, rows, columns, depth, taps, batch_rows, batch_columns, a_batch, b_step";

  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t taps;
  int64_t batch_rows;     // How far one batch moves along the result's rows...
  int64_t batch_columns;  // ...and its columns...
  int64_t a_batch;        // ...and in a, beyond that.
  int64_t b_step;         // Along the depth.
};

bool is_thin(Value node) {
  constexpr int64_t kFewChannels = 8;
  const auto* conv = op_of<Conv>(node);
  const auto weights = static_extents(node.operand(1).shape());
  return conv && weights && std::min((*weights)[0] / conv->groups, (*weights)[1]) < kFewChannels;
}

class Product {
 public:
  Product(const Fusion& fusion, Unit& unit)
      : fusion_(fusion), node_(fusion.anchors[0]), conv_(op_of<Conv>(node_)) {
    const size_t places = node_->operands.size() + fusion.loads.size() + fusion.stores.size();
    std::string fields = text("{}, steps[{}], {}", Space::fields(node_.rank() - 1, places), places,
                              Geometry::kFields);
    if (conv_) fields += ", " + window_fields(node_.rank() - 2);
    entry_ = unit.add(conv_ ? "conv" : "matmul", fields, body());
    if (!unit.target().has_libraries || widened(node_.dtype()) != DType::f32 ||
        node_.operand(0).dtype() != node_.operand(1).dtype()) {
      return;
    }
    std::vector<Value> loads{node_};
    loads.insert(loads.end(), fusion.loads.begin(), fusion.loads.end());
    epilogue_.emplace(unit, loads, fusion.body, fusion.stores);
  }

  void operator()(ScriptWriter& writer) const {
    Binder& binder = writer.binder;
    const Extents shape = binder.shape_of(node_);
    std::vector<Place> places{binder.read(node_.operand(0)), binder.read(node_.operand(1))};
    if (has_bias()) places.push_back(binder.read_dense(node_.operand(2)));
    for (const Value load : fusion_.loads)
      places.push_back(broadcast_place(binder.read(load), shape));
    for (const Value store : fusion_.stores) places.push_back(binder.write(store, order()));
    if (element_count(shape) == 0) return;

    const Extents& b = places[1].shape();
    const int64_t terms = conv_ ? element_count(trailing(b, 1)) : b[b.size() - 2];
    const int64_t flops = checked_mul(2 * element_count(shape), terms);
    const bool may_call = epilogue_ && terms > 0 && places[0].byte_count() > 0;
    const Offer offer = may_call ? ask_library(writer, places) : Offer();
    const auto write = [&](ScriptWriter& to, Places on, const auto& routine) {
      routine ? call(to, on, {routine, offer.needs_epilogue}, flops) : launch(to, on, flops);
    };
    writer.settle({offer.routine, has_fixed_sizes(node_), places, write});
  }

 private:
  /// The operands, and then the epilogue's loads and stores.
  using Places = std::span<const Place>;

  struct Offer {
    std::shared_ptr<const Routine> routine;
    bool needs_epilogue = false;
  };

  Places rest_of(Places places) const { return places.subspan(node_->operands.size()); }
  bool has_bias() const { return node_->operands.size() == 3; }
  Axes order() const { return conv_ ? channels_last(node_.rank()) : all_axes(node_.rank()); }

  std::string epilogue_text(DType dtype) const {
    Statements code;
    size_t n = 2;
    const auto element = [&](Value value) {
      return text("PLACE({0}, {1})[column * p.steps[{1}]]", type_name(value.dtype()), n++);
    };
    if (has_bias()) {
      const Value bias = node_.operand(2);
      code.add(text("sum += {};", converted(bias.dtype(), dtype, element(bias))));
    }
    code.define(node_, converted(dtype, node_.dtype(), "sum"));
    for (const Value load : fusion_.loads) code.define(load, loaded(load.dtype(), element(load)));
    code.compute(fusion_.body);
    for (const Value store : fusion_.stores) {
      code.add(text("{} = {};", element(store), code.name_of(store)));
    }
    return code.text();
  }

  std::string body() const {
    const DType dtype = widened(node_.dtype());
    const DType a = node_.operand(0).dtype();
    const DType b = node_.operand(1).dtype();
    return fill(is_thin(node_) ? kDirect : kTiled,
                {{"T", type_name(dtype)},
                 {"A", type_name(a)},
                 {"B", type_name(b)},
                 {"a", converted(a, dtype, "a[a_at + ka * p.steps[0]]")},
                 {"b", converted(b, dtype, "b[b_at + kb * p.b_step]")},
                 {"fma", is_float(dtype) ? "fma" : "WRAPPING_FMA"},
                 {"start", std::string(conv_ ? kWindowStart : "")},
                 {"tap", std::string(conv_ ? kWindowTap : "")},
                 {"epilogue", epilogue_text(dtype)}});
  }

  /// A matmul's operands over the axes of its result. The last is a's depth, and b's columns.
  static std::vector<Place> over_rows(const Place& a, const Place& b, const Extents& shape) {
    const Extents batch = leading(shape, -2);
    std::vector<Place> places{broadcast_leading(a, batch, 2), broadcast_leading(b, batch, 2)};
    places[1].layout.strides[batch.size()] = 0;
    return places;
  }

  void launch(ScriptWriter& writer, Places all, int64_t flops) const {
    const Place& a = all[0];
    const Place& b = all[1];
    const Extents& shape = all.back().shape();
    std::vector<Place> places;
    if (conv_) {
      Place filters{b.buffer, b.dtype, {shape, Extents::filled(shape.size(), 0), b.layout.offset}};
      filters.layout.strides[shape.size() - 1] = b.strides()[0];
      places = {images_of(a), filters};
    } else {
      places = over_rows(a, b, shape);
    }
    if (has_bias()) places.push_back(broadcast_place(all[2], shape));
    for (const Place& place : rest_of(all)) places.push_back(place.transposed(order()));
    const Space space(leading(places.back().shape(), -1), places);

    const Geometry g = conv_ ? conv_geometry(a, b, space) : matmul_geometry(b, space);
    Words words = space.words(shape.size() - 1) << strides_along(places, -1);
    words << Extents{g.batches,    g.rows,          g.columns, g.depth, g.taps,
                     g.batch_rows, g.batch_columns, g.a_batch, g.b_step};
    if (conv_) {
      words << window_words(conv_->sliding, writer.binder.bindings(), a,
                            {spatial(b.shape()), spatial(b.strides())}, shape);
    }
    const int64_t groups = is_thin(node_)
                               ? ceil_div(element_count(shape), kThreads)
                               : g.batches * ceil_div(g.rows, kTile) * ceil_div(g.columns, kTile);
    writer.launch_groups(entry_, groups, std::move(words), flops);
  }

  /// The axes along which b stays the same all count as rows.
  static Geometry matmul_geometry(const Place& b, const Space& space) {
    int64_t rows = 1;
    for (size_t axis = 0; axis < space.sizes.size() && space.strides[1][axis] == 0; ++axis) {
      rows *= space.sizes[axis];
    }
    const size_t deep = b.shape().size() - 2;
    return {space.count() / rows, rows, b.shape().back(), b.shape()[deep], 1, rows, 0, 0,
            b.strides()[deep]};
  }

  Geometry conv_geometry(const Place& a, const Place& b, const Space& space) const {
    const int64_t columns = b.shape()[0] / conv_->groups;
    const int64_t depth = b.shape()[1];
    return {conv_->groups,
            space.count(),
            columns,
            depth,
            element_count(spatial(b.shape())),
            0,
            columns,
            depth * a.strides()[1],
            b.strides()[1]};
  }

  /// A dense place that is not allocated, since the library may decline.
  Place proposed(DType dtype, const Extents& shape) const {
    return {-1, dtype, {shape, dense_strides(shape, order())}};
  }
  bool is_awkward(const Place& place) const {
    return conv_ && place.strides() != dense_strides(place.shape(), order());
  }

  /// The order in which a library takes its tensors.
  std::vector<Place> with_result(Places places, const Place& result) const {
    std::vector<Place> tensors{places[0], places[1], result};
    if (has_bias()) tensors.push_back(places[2]);
    return tensors;
  }

  /// The library writes the result itself if there is no epilogue and it takes that layout.
  Offer ask_library(const ScriptWriter& writer, Places places) const {
    const Place& result = rest_of(places)[0];
    std::vector<Place> tensors = with_result(places, result);
    if (is_awkward(places[0])) tensors[0] = proposed(places[0].dtype, places[0].shape());
    if (fusion_.body.empty() && !is_awkward(result)) {
      if (auto routine = plan(writer, tensors)) return {std::move(routine)};
    }
    tensors[2] = proposed(node_.dtype(), result.shape());
    return {plan(writer, tensors), /*needs_epilogue=*/true};
  }

  void call(ScriptWriter& writer, Places places, const Offer& offer, int64_t flops) const {
    Binder& binder = writer.binder;
    const Places after = rest_of(places);
    std::vector<Place> rest(after.begin(), after.end());
    if (offer.needs_epilogue) {
      rest.insert(rest.begin(), binder.allocate(node_.dtype(), rest[0].shape(), order()));
    }
    std::vector<Place> tensors = with_result(places, rest[0]);
    if (is_awkward(places[0])) {
      tensors[0] = binder.allocate(places[0].dtype, places[0].shape(), order());
      binder.copy(places[0], tensors[0]);
    }
    writer.call(offer.routine, tensors, flops);
    if (offer.needs_epilogue) epilogue_->launch(writer, std::move(rest));
  }

  /// `tensors` are a, b, the result and perhaps a bias.
  std::unique_ptr<const Routine> plan(const ScriptWriter& writer,
                                      const std::vector<Place>& tensors) const {
    Operand a = writer.operand(tensors[0]);
    Operand b = writer.operand(tensors[1]);
    Operand result = writer.operand(tensors[2]);
    if (a.dtype != result.dtype && (conv_ || result.dtype != DType::f32)) return nullptr;
    if (conv_) {
      const auto& [strides, dilations, before, after] = conv_->sliding;
      const Bindings& bindings = writer.binder.bindings();
      return writer.driver.plan(ConvProblem{a, b, result, strides, dilations,
                                            evaluate(before, bindings), evaluate(after, bindings),
                                            conv_->groups});
    }
    std::vector<Place> places = over_rows(tensors[0], tensors[1], result.shape);
    places.push_back(tensors[2]);
    const Space space(leading(result.shape, -1), places);
    // What is left after merging may be the rows, and then one axis of batches.
    const size_t batch_axis = space.strides[1][0] == 0 ? 1 : 0;
    if (space.sizes.size() > batch_axis + 1) return nullptr;
    const bool has_batch = space.sizes.size() > batch_axis;
    const int64_t m = batch_axis == 1 ? space.sizes[0] : 1;
    const int64_t k = a.shape.back();
    const auto lay_out = [&](Operand& operand, size_t n, int64_t rows, int64_t row_stride) {
      operand.shape = {space.count() / m, rows, operand.shape.back()};
      operand.strides = {has_batch ? space.strides[n].back() : 0, row_stride,
                         operand.strides.back()};
    };
    lay_out(a, 0, m, space.strides[0][0]);
    lay_out(b, 1, k, b.strides.end()[-2]);
    lay_out(result, 2, m, space.strides[2][0]);
    const auto bias = has_bias() ? std::optional(writer.operand(tensors[3])) : std::nullopt;
    return writer.driver.plan(MatMulProblem{a, b, result, bias});
  }

  const Fusion& fusion_;
  Value node_;
  const Conv* conv_;
  Entry entry_;
  std::optional<ElementwiseKernel> epilogue_;  // Only if a library might take the product.
};

}  // namespace

Bind lower_product(const Fusion& fusion, Unit& unit) { return Product(fusion, unit); }

}  // namespace pippin::gpu
