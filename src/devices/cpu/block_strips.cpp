#include "devices/cpu/block_strips.h"

#include "devices/cpu/block_args.h"
#include "ops/blocks.h"
#include "ops/experts.h"
#include "ops/matmul.h"
#include "ops/viewed_constant.h"

namespace pippin::cpu {
namespace {

using enum ggml::Field::Reading;

constexpr int64_t kRun = BlockFormat::kRun;
static_assert(BlockFormat::kColumns == kStripColumns);

/// A short list of levels is evenly spaced, so its codes need only be multiplied by this.
uint32_t spacing_of(const ggml::Field& codes) {
  const bool is_short_list = codes.reading == listed && codes.bits() < 4;
  return is_short_list ? static_cast<uint32_t>(codes.levels[1] - codes.levels[0]) : 1;
}

BlockFormat format_of(const ggml::ElementType& type) {
  if (!type.has_blocks()) return {.bits = 16};
  const auto& [codes, scale, minimum] = type.layout();
  const int64_t group_size = type.block_size / type.layout().groups();
  BlockFormat format{
      .bits = std::max(codes.bits(), 2),
      .zero = codes.reading == natural ? 0 : 1 << (codes.bits() - 1),
      .groups = group_size < kRun ? 2 : 1,
      .has_minima = !minimum.empty(),
      .is_nested = scale.size() > 1,
      .has_bf16_scales = scale[0].reading == listed,  // They have few digits, but any exponent.
      .has_table = codes.reading == listed && codes.bits() == 4,
      .table = {}};
  if (codes.reading == listed)
    format.zero = format.has_table ? 128 : -convert<int>(codes.levels[0]);
  for (size_t i = 0; format.has_table && i < codes.levels.size(); ++i)
    format.table[i] = static_cast<uint8_t>(codes.levels[i] + 128);
  return format;
}

/// Writes the columns of strips.
class ColumnPacker {
 public:
  explicit ColumnPacker(const ggml::ElementType& type)
      : type_(type), layout_(type.layout()), format_(format_of(type)) {
    for (const ggml::Plane& plane : layout_.codes.planes)
      spans_bytes_.push_back(plane.positions[3] == plane.positions[0] + 3 * 8);
  }

  /// Returns where the next block goes.
  uint8_t* add_block(const uint8_t* block, int64_t column, uint8_t* to) const {
    if (format_.is_nested) {
      write_unit(layout_.scale[0], block, to, column);
      if (format_.has_minima) write_unit(layout_.minimum[0], block, to, kStripColumns + column);
      to += format_.unit_bytes();
    }
    for (int64_t first = 0; first < type_.block_size; first += kRun, to += format_.run_bytes()) {
      for (int64_t i = 0; i < format_.groups; ++i) {
        const int64_t group = first * layout_.groups() / type_.block_size + i;
        write_factor(layout_.scale.back(), block, group, to, i * kStripColumns + column);
        if (format_.has_minima) {
          write_factor(layout_.minimum.back(), block, group, to,
                       (format_.groups + i) * kStripColumns + column);
        }
      }
      write_codes(block, first, reinterpret_cast<uint32_t*>(to + format_.head_bytes()) + column);
    }
    return to;
  }

 private:
  static void write_unit(const ggml::Field& field, const uint8_t* block, uint8_t* to, int64_t at) {
    reinterpret_cast<uint16_t*>(to)[at] = static_cast<uint16_t>(field.bits_at(block, 0));
  }

  void write_factor(const ggml::Field& field, const uint8_t* block, int64_t group, uint8_t* to,
                    int64_t at) const {
    if (field.reading == half) return write_unit(field, block, to, at);
    write_as(format_.is_nested ? DType::i8 : DType::bf16, to, at, field.value_at(block, group));
  }

  /// Four neighbouring codes, a byte each.
  uint32_t step_at(const uint8_t* block, int64_t first) const {
    uint32_t codes = 0;
    int filled = 0;
    for (size_t p = 0; p < spans_bytes_.size(); ++p) {
      const auto& [width, positions] = layout_.codes.planes[p];
      const int* at = &positions[first];
      uint32_t word = 0;
      if (spans_bytes_[p]) {
        word = load_unaligned<uint32_t>(block + at[0] / 8, 0) >> at[0] % 8;
      } else {
        for (int i = 0; i < 4; ++i) word |= uint32_t{block[at[i] / 8]} >> at[i] % 8 << 8 * i;
      }
      codes |= (word & BlockFormat::Plane{width, 0, 0}.mask()) << filled;
      filled += width;
    }
    return layout_.codes.reading == twos_complement ? codes ^ 0x8080'8080 : codes * spacing_;
  }

  void write_codes(const uint8_t* block, int64_t first, uint32_t* words) const {
    for (int step = 0; step < kRun / 4; ++step) {
      const uint32_t codes = step_at(block, first + 4 * step);
      const auto add = [&](const BlockFormat::Plane& plane) {
        words[plane.row(step) * kStripColumns] |= (codes >> plane.lowest_bit & plane.mask())
                                                  << plane.shift(step);
      };
      add(low_);
      if (high_.width > 0) add(high_);
    }
  }

  const ggml::ElementType& type_;
  const ggml::BlockLayout& layout_;
  BlockFormat format_;
  BlockFormat::Plane low_ = BlockFormat::low_plane(format_.bits);
  BlockFormat::Plane high_ = BlockFormat::high_plane(format_.bits);
  uint32_t spacing_ = spacing_of(layout_.codes);
  /// For each of the type's planes, whether a step's codes lie in four bytes in a row.
  std::vector<uint8_t> spans_bytes_;
};

void pack_strip(const BlockView& view, const Packing& packing, int64_t matrix, int64_t strip,
                uint8_t* to) {
  const ColumnPacker packer(*view.type);
  const TensorView& bytes = view.stored.view;
  const int64_t pitch = bytes.strides[bytes.rank() - 2];
  const uint8_t* first = static_cast<const uint8_t*>(bytes.data) + strip * kStripColumns * pitch +
                         offset_of(index_of(matrix, leading(bytes.shape, -2)), bytes.strides);
  for (int64_t at = 0; at < bytes.shape.back(); at += view.type->block_bytes) {
    uint8_t* const start = to;
    for (int64_t column = 0; column < packing.strip_columns(strip); ++column)
      to = packer.add_block(first + column * pitch + at, column, start);
  }
}

/// A column is rounded just as a row is.
void pack_shorts(const KernelSet& kernels, const BlockView& view, const Packing& packing,
                 int64_t matrix, int64_t strip, uint8_t* to) {
  const BlockFormat format = format_of(*view.type);
  const TensorView& stored = view.stored.view;
  const int64_t pitch = stored.strides[stored.rank() - 2];
  auto* first = static_cast<uint16_t*>(stored.data) + strip * kStripColumns * pitch +
                offset_of(index_of(matrix, leading(stored.shape, -2)), stored.strides);
  const Loop widen = kernels.cast(stored.dtype, DType::f32);
  std::array<float, ShortRun::kLength> run;
  std::array<float, 1 + ShortRun::kLength / 2> rounded;
  for (int64_t at = 0; at < packing.depth; at += ShortRun::kLength) {
    const int64_t length = std::min(ShortRun::kLength, packing.depth - at);
    for (int64_t column = 0; column < packing.strip_columns(strip); ++column) {
      widen({{run.data(), 0, 1}, {Block{first + column * pitch + at, 0, 1}}, 1, length});
      kernels.blocks()->round(format, run.data(), length, rounded.data());
      reinterpret_cast<BFloat16*>(to)[column] = BFloat16(rounded[0]);
      for (int64_t word = 0; word < length / 2; ++word)
        std::memcpy(to + ShortRun::kHeadBytes + word * BlockFormat::kRowBytes + 4 * column,
                    &rounded[1 + word], 4);
    }
    to += format.strip_bytes(length);
  }
}

}  // namespace

std::optional<BlockView> BlockView::of(const KernelSet& kernels, Value product) {
  if (!product.as<MatMul>() && !product.as<ExpertMatMul>()) return std::nullopt;
  const auto [source, layout] = fixed_view_of(product.operand(1));
  const auto* blocks = source.as<Blocks>();
  if (!blocks || !kernels.blocks()) return std::nullopt;
  const auto stored = viewed_constant(source.operand(0));
  if (!stored || !stored->view.is_dense() || element_count(layout.shape) == 0) return std::nullopt;

  const int64_t depth = source.dim(-1).value();
  const size_t depth_axis = layout.shape.size() - 2;
  if (layout.shape[depth_axis] != depth || layout.strides[depth_axis] != 1 ||
      layout.offset % depth != 0)
    return std::nullopt;
  const ggml::ElementType& type = blocks->element_type();
  const int64_t row_size = type.has_blocks() ? depth / type.block_size * type.block_bytes : depth;
  Layout rows{{}, {}, layout.offset / depth * row_size};
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (axis == depth_axis) continue;
    if (layout.shape[axis] > 1 && layout.strides[axis] % depth != 0) return std::nullopt;
    rows.shape.push_back(layout.shape[axis]);
    rows.strides.push_back(layout.strides[axis] / depth * row_size);
  }
  rows.shape.push_back(row_size);
  rows.strides.push_back(1);
  return BlockView{&type, {stored->storage, view_at(stored->view, rows)}};
}

int64_t strip_offset(const BlockFormat& format, const Packing& packing, int64_t matrix,
                     int64_t strip) {
  return (matrix * packing.strips() + strip) * format.strip_bytes(packing.depth);
}

PackPlan plan_blocks(const Machine& machine, const BlockView& view) {
  const Extents& shape = view.stored.view.shape;
  const int64_t bytes = shape.back() * size_of(view.type->stored);
  const Packing packing{DType::f32, element_count(leading(shape, -2)),
                        bytes / view.type->block_bytes * view.type->block_size,
                        shape[shape.size() - 2], Arithmetic::blocks};
  const BlockFormat format = format_of(*view.type);
  const auto pack = [=, threads = machine.threads, &kernels = machine.kernels](std::byte* packed) {
    parallel(threads, packing.matrices * packing.strips(), [&](Tasks& own) {
      while (const auto task = own.next()) {
        auto* to = reinterpret_cast<uint8_t*>(packed) + strip_offset(format, packing, 0, *task);
        std::memset(to, 0, strip_offset(format, packing, 0, 1));
        const auto [matrix, strip] = std::div(*task, packing.strips());
        format.has_shorts() ? pack_shorts(kernels, view, packing, matrix, strip, to)
                            : pack_strip(view, packing, matrix, strip, to);
      }
    });
  };
  return {{.packing = packing, .blocks = std::make_shared<BlockFormat>(format)},
          {view.stored, text("cpu blocks {}", view.type->name),
           strip_offset(format, packing, packing.matrices, 0), pack}};
}

}  // namespace pippin::cpu
