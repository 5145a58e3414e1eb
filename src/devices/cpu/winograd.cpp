// A task is a block of tiles and one strip of output channels. A thread transforms the block's
// input once for all of its strips, and everything in between stays in L2.

#include "devices/cpu/winograd.h"

#include "devices/cpu/product.h"
#include "devices/cpu/winograd_tiles.h"
#include "pippin/model.h"

namespace pippin::cpu {
namespace {

using namespace winograd;

/// A block has about enough tiles to pay for fetching the weights, and never twice as many.
constexpr int64_t kBlockTiles = 18;
/// What a side is taken to be, if only a run will tell.
constexpr int64_t kTypicalSide = 28;
/// Transformed, narrow weights take eight times the memory, which only small ones are allowed.
constexpr int64_t kMostNarrowWeights = 256 * 256 * 9;
/// Transforming weights takes about as long as using them on a quarter of this many tiles.
constexpr int64_t kFewestFedTiles = 64;

/// G g along one axis.
template <class T>
[[gnu::always_inline]] inline std::array<T, kPatch> at_points(T a, T b, T c) {
  return {
      a / 4, -(a + b + c) / 6, -(a - b + c) / 6, (a + 2 * b + 4 * c) / 24, (a - 2 * b + 4 * c) / 24,
      c};
}

Packing winograd_packing(const TensorView& weights) {
  return {DType::f32, 1, kPoints * weights.shape[1], weights.shape[0]};
}

/// It computes in `Lanes`, which is one `Real` or a vector of them.
template <class Real, class Lanes = Real>
void pack_winograd_strip(const TensorView& weights, int64_t strip, std::byte* packed) {
  const Packing packing = winograd_packing(weights);
  const int64_t channels = weights.shape[1];
  const int64_t pitch = packing.strip_pitch(strip);
  const Extents& strides = weights.strides;
  auto* to = reinterpret_cast<float*>(packed + packing.strip_offset(0, strip));
  std::array<std::array<Real, kStripColumns>, 9> taps{};
  std::array<std::array<Real, kStripColumns>, kPoints> points{};
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t column = 0; column < packing.strip_columns(strip); ++column) {
      const int64_t origin = (strip * kStripColumns + column) * strides[0] + channel * strides[1];
      for (int64_t tap = 0; tap < 9; ++tap) {
        taps[tap][column] = read_as<float>(weights.dtype, weights.data,
                                           origin + tap / 3 * strides[2] + tap % 3 * strides[3]);
      }
    }
    for (int64_t column = 0; column < pitch; column += sizeof(Lanes) / sizeof(Real)) {
      const auto line = [&](int64_t y) {
        const auto tap = [&](int64_t x) { return load_unaligned<Lanes>(&taps[3 * y + x][column]); };
        return at_points(tap(0), tap(1), tap(2));
      };
      const std::array lines = {line(0), line(1), line(2)};
      for (int64_t x = 0; x < kPatch; ++x) {
        const auto values = at_points(lines[0][x], lines[1][x], lines[2][x]);
        for (int64_t y = 0; y < kPatch; ++y)
          store_unaligned(&points[y * kPatch + x][column], 0, values[y]);
      }
    }
    for (int64_t point = 0; point < kPoints; ++point)
      std::copy_n(points[point].begin(), pitch, to + (point * channels + channel) * pitch);
  }
}

/// The pixels of a block.
struct Area {
  int64_t image;
  Range ys;
  Range xs;

  int64_t across() const { return ceil_div(xs.size(), kTile); }
  int64_t tiles() const { return ceil_div(ys.size(), kTile) * across(); }
};

struct WinogradKernel {
  const KernelSet& kernels;
  PackedWeights weights;
  Address fed;     // Where the packed weights are, if those have no data.
  Place input;     // Its channels are consecutive.
  Extents before;  // The padding.
  int64_t height;  // Of the result.
  int64_t width;
  TileProgram epilogue;

  int64_t channels = input.shape()[1];
  int64_t strips = weights.packing.strips();
  int64_t across = ceil_div(width, kTile);
  int64_t down = ceil_div(height, kTile);
  int64_t pieces = std::max<int64_t>(across / kBlockTiles, 1);                 // Of each band.
  int64_t bands = ceil_div(down, std::max<int64_t>(kBlockTiles / across, 1));  // In each image.
  int64_t most_tiles = ceil_div(down, bands) * ceil_div(across, pieces);
  // From one point to the next. The extra vector keeps the points out of each other's cache sets.
  int64_t input_spacing = most_tiles * channels + kMaxLanes;
  int64_t product_spacing = most_tiles * kStripColumns + kMaxLanes;

  ScratchPlan plan{};
  ScratchPlan::Array<float> zeros = plan.add<float>(channels);
  ScratchPlan::Array<float> spread_input = plan.add<float>(kPoints * input_spacing);
  ScratchPlan::Array<float> products = plan.add<float>(kPoints * product_spacing);
  ScratchPlan::Array<float> sums = plan.add<float>(most_tiles * kTile * kTile * kStripColumns);
  ScratchPlan::Array<float> overhang = plan.add<float>(kStripColumns);  // For pixels past the edge.
  ScratchPlan::Array<const float*> rows = plan.add<const float*>(most_tiles);
  ScratchPlan::Array<const void*> wanted_lines = plan.add<const void*>(WantedLines::kCapacity);
  ScratchPlan::Array<std::byte> epilogue_scratch = plan.add<std::byte>(epilogue.scratch_bytes);

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    std::fill_n(zeros.in(scratch), channels, 0.0F);
    int64_t spread_block = -1;
    while (const auto task = own.next()) {
      const int64_t strip = *task % strips;
      const Area area = area_of(*task / strips);
      const Range columns{strip * kStripColumns,
                          strip * kStripColumns + weights.packing.strip_columns(strip)};
      const auto pixels = [&](int64_t y) {
        const int64_t first = (area.image * height + y) * width;
        return Range{first + area.xs.begin, first + area.xs.end};
      };

      if (std::exchange(spread_block, *task / strips) != *task / strips)
        spread(frame, scratch, area);
      WantedLines wanted(wanted_lines.in(scratch));
      for (int64_t y = area.ys.begin; y < area.ys.end; ++y)
        epilogue.space.list_lines(frame, pixels(y), columns, wanted);
      multiply(frame, scratch, strip, area.tiles(), wanted);
      collect(scratch, area, columns.size());
      // Whole lines follow on from each other.
      const int64_t lines = pieces == 1 ? area.ys.size() : 1;
      for (int64_t y = area.ys.begin; y < area.ys.end; y += lines) {
        epilogue.run(frame, epilogue_scratch.in(scratch),
                     {pixels(y).begin, pixels(y + lines - 1).end}, columns,
                     sums.in(scratch) + (y - area.ys.begin) * area.xs.size() * kStripColumns);
      }
    }
  }

  Area area_of(int64_t block) const {
    const auto pixels = [](Range tiles, int64_t size) {
      return Range{tiles.begin * kTile, std::min(tiles.end * kTile, size)};
    };
    return {block / pieces / bands, pixels(even_part(down, bands, block / pieces % bands), height),
            pixels(even_part(across, pieces, block % pieces), width)};
  }

  void spread(const Frame& frame, std::byte* scratch, const Area& area) const {
    const float* image = frame.floats(input) + area.image * input.strides()[0];
    for (int64_t tile = 0; tile < area.tiles(); ++tile) {
      const int64_t top = area.ys.begin + tile / area.across() * kTile - before[0];
      const int64_t left = area.xs.begin + tile % area.across() * kTile - before[1];
      const auto patch = pixels_at<kPatch>(input, image, top, left, zeros.in(scratch));
      rows.in(scratch)[tile] = spread_input.in(scratch) + tile * channels;
      kernels.winograd_spread(patch.data(), channels, spread_input.in(scratch) + tile * channels,
                              input_spacing);
    }
  }

  void multiply(const Frame& frame, std::byte* scratch, int64_t strip, int64_t tiles,
                const WantedLines& wanted) const {
    const Dot dot = kernels.dot(DType::f32);
    DotArgs args{.rows = rows.in(scratch),
                 .row_count = tiles,
                 .taps = &kOneTap,
                 .tap_count = 1,
                 .depth = channels,
                 .weight_pitch = weights.packing.strip_pitch(strip),
                 .columns = weights.packing.strip_columns(strip),
                 .out_pitch = kStripColumns,
                 .wanted_lines = wanted.list()};
    args.upcoming_bytes = channels * args.weight_pitch * size_of(DType::f32);
    const std::byte* next = (weights.data ? weights.data.get() : frame.at(fed)) +
                            weights.packing.strip_offset(0, strip);
    for (int64_t point = 0; point < kPoints; ++point) {
      args.shift = point * input_spacing;
      args.weights = next;
      args.upcoming = next += args.upcoming_bytes;
      args.out = products.in(scratch) + point * product_spacing;
      args.wanted_lines = dot(args);
    }
  }

  void collect(std::byte* scratch, const Area& area, int64_t columns) const {
    std::array<float*, kTile * kTile> pixels;
    for (int64_t tile = 0; tile < area.tiles(); ++tile) {
      const int64_t top = tile / area.across() * kTile;
      const int64_t left = tile % area.across() * kTile;
      for (int64_t i = 0; i < std::ssize(pixels); ++i) {
        const int64_t y = top + i / kTile;
        const int64_t x = left + i % kTile;
        pixels[i] = y < area.ys.size() && x < area.xs.size()
                        ? sums.in(scratch) + (y * area.xs.size() + x) * kStripColumns
                        : overhang.in(scratch);
      }
      kernels.winograd_collect(products.in(scratch) + tile * kStripColumns, product_spacing,
                               columns, pixels.data());
    }
  }
};

/// Weighs the cycles for one image, as fitted on Zen 4. It must save a good deal, since it costs
/// memory and accuracy.
bool saves_time(int64_t inputs, int64_t outputs, int64_t height, int64_t width) {
  constexpr double kCyclesToSpread = 250;  // One vector of channels in one tile.
  constexpr double kCyclesToCollect = 250;
  constexpr double kCyclesToFetch = 15;  // One vector of weights, from memory.
  const auto vectors = [](int64_t channels) {
    return static_cast<double>(ceil_div(channels, kMaxLanes));
  };
  const double weights = static_cast<double>(inputs) * vectors(outputs);
  const auto tiles = static_cast<double>(ceil_div(height, kTile) * ceil_div(width, kTile));
  const double cycles =
      kPoints * weights * std::max(1.1 * tiles, kCyclesToFetch) +
      tiles * (kCyclesToSpread * vectors(inputs) + kCyclesToCollect * vectors(outputs));
  return outputs >= kMaxLanes && cycles < 0.6 * 9 * weights * static_cast<double>(height * width);
}

/// Given the shape of the weights, and the sides of the result.
bool suits(const Extents& weights, int64_t height, int64_t width) {
  return spatial(weights) == Extents{3, 3} && element_count(weights) > 0 &&
         weights[1] % kMaxLanes == 0 && saves_time(weights[1], weights[0], height, width);
}

void bind_tiles(const Binding& binding, const PackedWeights& weights, Address fed) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value conv = fusion.anchors[0];
  const Extents shape = binder.shape_of(conv);
  const Place input = binder.read_along(conv.operand(0), 1);
  const ProgramSetting setting = bind_epilogue(binding, channels_last(conv.rank()));
  if (element_count(shape) == 0) return;

  const WinogradKernel kernel{machine.kernels,
                              weights,
                              fed,
                              input,
                              evaluate(conv.as<Conv>()->sliding.before, binder.bindings()),
                              shape[2],
                              shape[3],
                              compile_program(fusion, setting)};
  // Counted as for a direct conv, which is how rates are compared.
  const auto flops = convert<int64_t>(18.0 * static_cast<double>(element_count(shape)) *
                                      static_cast<double>(kernel.channels));
  Step step = machine.step("winograd", shape[0] * kernel.bands * kernel.pieces * kernel.strips,
                           flops / 32, kernel.plan.bytes(), kernel);
  step.flops = flops;
  step.bytes = weights.packing.bytes();
  binder.add(std::move(step));
}

}  // namespace

bool prefers_winograd(Value node) {
  const auto* op = node.as<Conv>();
  if (!op || !is_plain(*op)) return false;
  const auto weights = constant_weights(node);
  if (!weights) return false;
  const TensorView& view = weights->view;
  const auto side = [&](int axis) {
    return node.dim(axis).is_constant() ? node.dim(axis).value() : kTypicalSide;
  };
  return (view.dtype == DType::f32 || view.element_count() <= kMostNarrowWeights) &&
         suits(view.shape, side(2), side(3));
}

PackPlan plan_winograd(const Machine& machine, Value conv) {
  const Literal source = constant_weights(conv).value();
  const Packing packing = winograd_packing(source.view);
  const auto pack = [=, threads = machine.threads](std::byte* packed) {
    parallel(threads, packing.strips(), [&](Tasks& own) {
      while (const auto strip = own.next())
        pack_winograd_strip<double>(source.view, *strip, packed);
    });
  };
  return {{packing, nullptr}, {source, "cpu winograd", packing.bytes(), pack}};
}

void bind_winograd(const Binding& binding) {
  bind_tiles(binding, binding.packed.at(binding.fusion.anchors[0]->id), {});
}

bool bind_fed_winograd(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value conv = fusion.anchors[0];
  // Borrowed weights are fed too, but are meant to take no memory.
  if (packed.contains(conv->id) || machine.options.borrow_weights ||
      machine.precision == Precision::bf16 || !is_plain(*conv.as<Conv>()))
    return false;
  const Extents shape = binder.shape_of(conv);
  if (shape[0] * ceil_div(shape[2], kTile) * ceil_div(shape[3], kTile) < kFewestFedTiles ||
      !suits(binder.shape_of(conv.operand(1)), shape[2], shape[3]))
    return false;

  const Place source = binder.read(conv.operand(1));
  const TensorView layout(nullptr, source.dtype, source.shape(), source.strides());
  const Packing packing = winograd_packing(layout);
  const Address to = binder.allocate(DType::u8, {packing.bytes()}, {0});
  binder.add(machine.step("pack", packing.strips(), packing.bytes(), 0,
                          [=](const Frame& frame, Tasks& own, std::byte*) {
                            TensorView weights = layout;
                            weights.data = frame.at(source);
                            while (const auto strip = own.next())
                              pack_winograd_strip<float, Four>(weights, *strip, frame.at(to));
                          }));
  bind_tiles(binding, {packing, nullptr}, to);
  return true;
}

}  // namespace pippin::cpu
