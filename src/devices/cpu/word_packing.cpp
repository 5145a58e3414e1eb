#include "devices/cpu/word_packing.h"

#include "devices/cpu/block_strips.h"
#include "devices/cpu/compressed_view.h"
#include "devices/cpu/loops.h"
#include "ops/integer_products.h"
#include "ops/viewed_constant.h"
#include "pippin/model.h"

namespace pippin::cpu {
namespace {

/// Factors of each column that are converted at a time, within L1.
constexpr int64_t kBand = 64;

/// Whether no weight, less its zero point, can leave the range of i8.
bool is_centred(Value product) {
  const auto zero_points = viewed_constant(product.operand(3));
  const int middle = product.operand(1).dtype() == DType::i8 ? 0 : 128;
  return zero_points && std::ranges::all_of(elements_of<int>(zero_points->view),
                                            [&](int zero_point) { return zero_point == middle; });
}

DType factor_type(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::bf16) return DType::bf16;
  return arithmetic == Arithmetic::i16 ? DType::i16 : DType::i8;
}

/// Converts a strip's weights one band after another. Until a band is words, each of its columns
/// lies along a row of memory.
class StripPacker {
 public:
  StripPacker(const KernelSet& kernels, Arithmetic arithmetic, int64_t columns, const Block& strip)
      : kernels_(kernels), arithmetic_(arithmetic), columns_(columns), next_(strip) {}

  void set_zero_point(int64_t column, float value) { zero_points_[column] = value; }

  void add_band(DType dtype, const Block& from, int64_t depth) {
    const Block narrow{narrow_.data(), kBand, 1};
    const Block wide{wide_.data(), kBand, 1};
    copy_block(kernels_, dtype, from, dtype == DType::f32 ? wide : narrow, columns_, depth);
    if (dtype != DType::f32)
      cast_loop(kernels_, dtype, DType::f32)({wide, {narrow}, columns_, depth});
    if (is_integer(arithmetic_)) centre(wide, depth);

    const int64_t per_word = factors_per_word(arithmetic_);
    const int64_t words = ceil_div(depth, per_word);
    for (int64_t column = 0; column < columns_ && depth % per_word != 0; ++column)
      std::fill_n(&wide_[column * kBand + depth], words * per_word - depth, 0.0F);
    cast_loop(kernels_, DType::f32,
              factor_type(arithmetic_))({narrow, {wide}, columns_, words * per_word});
    copy_block(kernels_, DType::u32, {narrow_.data(), 1, kBand / per_word}, next_, words, columns_);
    next_.data = static_cast<uint32_t*>(next_.data) + words * next_.pitch;
  }

  void add_sums() { std::memcpy(next_.data, sums_.data(), columns_ * sizeof(uint32_t)); }

 private:
  /// A band's sums are small enough to be exact in f32.
  void centre(const Block& band, int64_t depth) {
    std::array<float, kStripColumns> sums;
    apply_loop(kernels_, Fn::sub,
               DType::f32)({band, {band, {zero_points_.data(), 1, 0}}, columns_, depth});
    reduce_loop(kernels_, Reduction::sum,
                DType::f32)({{sums.data(), 1, 1}, {band}, columns_, depth});
    for (int64_t column = 0; column < columns_; ++column)
      sums_[column] += static_cast<uint32_t>(static_cast<int32_t>(sums[column]));
  }

  const KernelSet& kernels_;
  Arithmetic arithmetic_;
  int64_t columns_;
  Block next_;
  std::array<float, kStripColumns> zero_points_{};
  std::array<uint32_t, kStripColumns> sums_{};
  alignas(kCacheLine) std::array<uint16_t, kStripColumns * kBand> narrow_;
  alignas(kCacheLine) std::array<float, kStripColumns * kBand> wide_;
};

}  // namespace

WordView WordView::of(Value product, Arithmetic arithmetic, const TensorView& weights,
                      TensorView zero_points) {
  if (!is_integer(arithmetic)) return {WeightView::of(product, weights), arithmetic};
  zero_points.strides = broadcast_strides(zero_points.shape, zero_points.strides, weights.shape);
  zero_points.shape = weights.shape;
  return {WeightView::of(product, weights), arithmetic, WeightView::of(product, zero_points).view};
}

Packing WordView::packing() const {
  const Packing plain = weights.packing();
  if (arithmetic == Arithmetic::f32) return plain;
  const int64_t run = weights.view.shape[weights.view.rank() - 2];
  const int64_t words =
      run == 0 ? 0 : plain.depth / run * ceil_div(run, factors_per_word(arithmetic));
  return {DType::u32, plain.matrices, words + (is_integer(arithmetic) ? 1 : 0), plain.columns,
          arithmetic};
}

void WordView::pack(const KernelSet& kernels, Tasks& own, std::byte* packed) const {
  const int64_t strips = packing().strips();
  while (const auto task = own.next()) pack_strip(kernels, *task / strips, *task % strips, packed);
}

void WordView::pack_strip(const KernelSet& kernels, int64_t matrix, int64_t strip,
                          std::byte* packed) const {
  if (arithmetic == Arithmetic::f32)
    return cpu::pack_strip(kernels, weights, matrix, strip, packed);
  const Packing layout = packing();
  const int64_t columns = layout.strip_columns(strip);
  const Block to{packed + layout.strip_offset(matrix, strip), layout.strip_pitch(strip), 1};
  if (to.pitch != columns) std::memset(to.data, 0, layout.depth * to.pitch * sizeof(uint32_t));

  const TensorView& view = weights.view;
  const Extents index = index_of(matrix, leading(view.shape, weights.matrix_axes));
  const auto column_start = [&](const TensorView& matrices, int64_t column) {
    return offset_of(index, matrices.strides) +
           (strip * kStripColumns + column) * matrices.strides.back();
  };
  StripPacker packer(kernels, arithmetic, columns, to);
  for (int64_t column = 0; column < columns && is_integer(arithmetic); ++column) {
    packer.set_zero_point(column, read_as<float>(zero_points.dtype, zero_points.data,
                                                 column_start(zero_points, column)));
  }

  const size_t inner = view.rank() - 2;
  const Extents taps = trailing(leading(view.shape, -2), weights.matrix_axes);
  const Extents tap_strides = trailing(view.strides, weights.matrix_axes);
  const auto add_tap = [&](const Extents& tap) {
    for (int64_t row = 0; row < view.shape[inner]; row += kBand) {
      const int64_t start =
          column_start(view, 0) + offset_of(tap, tap_strides) + row * view.strides[inner];
      packer.add_band(view.dtype,
                      {static_cast<std::byte*>(view.data) + start * size_of(view.dtype),
                       view.strides.back(), view.strides[inner]},
                      std::min(kBand, view.shape[inner] - row));
    }
  };
  if (view.shape[inner] > 0) for_each_index(taps, add_tap);
  if (is_integer(arithmetic)) packer.add_sums();
}

bool fits_integer_tile(Value product) {
  const Value weights = product.operand(1);
  const Conv* conv = conv_of(product);
  // Lanes would be mostly padding if each channel had a matrix of its own.
  if (conv && conv->groups > 1 && weights.dim(1) == 1) return false;
  // Sums in i32 wrap, which only an integer result may do.
  const Dim depth = depth_of(product);
  if (product.dtype() == DType::f32 &&
      (!depth.is_constant() || depth.value() > INT32_MAX / kLargestByteProduct))
    return false;
  const Value zero_points = product.operand(3);
  return element_count(product.operand(2).shape()) == 1 &&
         element_count(zero_points.shape()) == zero_points.dim(conv ? 0 : -1);
}

bool has_constant_codes(Value product) {
  return viewed_constant(product.operand(1)) && viewed_constant(product.operand(3));
}

Arithmetic float_arithmetic(const Machine& machine) {
  const bool rounds =
      machine.precision == Precision::bf16 && machine.kernels.word_dot(Arithmetic::bf16);
  return rounds ? Arithmetic::bf16 : Arithmetic::f32;
}

Arithmetic arithmetic_for(const Machine& machine, Value product) {
  if (is_integer_product(product)) {
    const bool fits_bytes = machine.kernels.word_dot(Arithmetic::i8) && is_centred(product);
    return fits_bytes ? Arithmetic::i8 : Arithmetic::i16;
  }
  return CompressedView::of(product) ? Arithmetic::f32 : float_arithmetic(machine);
}

PackPlan plan_product(const Machine& machine, Value product) {
  if (const auto blocks = BlockView::of(machine.kernels, product))
    return plan_blocks(machine, *blocks);
  const Arithmetic arithmetic = arithmetic_for(machine, product);
  if (arithmetic == Arithmetic::f32) return plan_strips(machine, product);

  const Literal source = viewed_constant(product.operand(1)).value();
  std::vector<Literal> zero_points;
  if (is_integer(arithmetic)) zero_points = {viewed_constant(product.operand(3)).value()};
  const WordView words = WordView::of(product, arithmetic, source.view,
                                      zero_points.empty() ? TensorView() : zero_points[0].view);
  const auto pack = [words, &kernels = machine.kernels, threads = machine.threads](std::byte* to) {
    parallel(threads, words.task_count(), [&](Tasks& own) { words.pack(kernels, own, to); });
  };
  return {{words.packing(), nullptr},
          {{source.storage, words.weights.view},
           text("cpu {} words {}", factor_type(arithmetic), words.weights.matrix_axes),
           words.packing().bytes(),
           pack,
           zero_points}};
}

std::pair<Packing, Address> bind_packing(const Binding& binding, Value product,
                                         Arithmetic arithmetic) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Place source = binder.read(product.operand(1));
  const Place zero_points = is_integer(arithmetic) ? binder.read(product.operand(3)) : source;
  const auto view_of = [](const Place& place) {
    return TensorView(nullptr, place.dtype, place.shape(), place.strides());
  };
  const WordView layout = WordView::of(product, arithmetic, view_of(source), view_of(zero_points));
  const Packing packing = layout.packing();
  const Address to = binder.allocate(DType::u8, {packing.bytes()}, {0});
  binder.add(
      machine.step("pack", layout.task_count(), packing.bytes() / 8, 0,
                   [=, &kernels = machine.kernels](const Frame& frame, Tasks& own, std::byte*) {
                     WordView words = layout;
                     words.weights.view.data = frame.at(source);
                     words.zero_points.data = frame.at(zero_points);
                     words.pack(kernels, own, frame.at(to));
                   }));
  return {packing, to};
}

}  // namespace pippin::cpu
