#include "devices/cpu/compressed_strips.h"

#include <bit>
#include <map>

#include "base/thread_pool.h"
#include "ir/printer.h"

namespace pippin::cpu {
namespace {

float element(const Literal& part, int64_t index) {
  return read_as<float>(part.view.dtype, part.view.data, index);
}

}  // namespace

/// The tensor as the model stores it. An element is known by its place in row-major order, which is
/// the sum of an entry of `rows` and one of `columns`.
class CompressedStrips::Source {
 public:
  Source(const CompressedView& view, const std::vector<Literal>& operands)
      : op(*view.source.as<Dequantize>()),
        parts(op.parts(operands)),
        codes(parts.codes.view),
        rows(offsets_in(view.rows, 0)),
        columns(offsets_in(view.columns, view.origin)),
        vector(parts.table ? parts.table->view.shape.back() : 1),
        matrix_columns_(std::ssize(columns) / view.matrices),
        vector_stride_(vector > 1 ? dense_strides(op.shape)[op.vector_axis] : 1) {
    if (!parts.mask) return;
    mask.emplace(parts.mask->view);
    check_code_count(codes, op.bits, mask->ones(element_count(op.shape) / vector));
  }

  std::span<const int64_t> columns_of(const Strip& strip) const {
    const int64_t padded = round_up(matrix_columns_, kMaxLanes);
    return std::span(columns).subspan(
        strip.first_column / padded * matrix_columns_ + strip.first_column % padded, strip.columns);
  }

  /// Where an element's code is, or would be if the mask left none out.
  int64_t place_of(int64_t element) const {
    if (vector == 1) return element;
    return element / (vector_stride_ * vector) * vector_stride_ + element % vector_stride_;
  }
  bool keeps(int64_t element) const { return mask->read(place_of(element), 1) != 0; }

  int64_t scale_of(int64_t element) const {
    return parts.scale ? op.block_of(index_of(element, op.shape), parts.scale->view.shape) : 0;
  }

  /// Where an element's table starts, once each place in a vector has a table of its own.
  int32_t table_of(int64_t element) const {
    if (!parts.table) return 0;
    const int64_t block = op.block_of(index_of(element, op.shape), parts.table->view.shape);
    return static_cast<int32_t>((block * vector + element / vector_stride_ % vector) << op.bits);
  }

  const Dequantize op;
  const CompressedParts<Literal> parts;
  const BitStream codes;
  std::optional<BitStream> mask;
  const std::vector<int64_t> rows;
  const std::vector<int64_t> columns;
  const int64_t vector;

 private:
  int64_t matrix_columns_;
  int64_t vector_stride_;
};

CompressedStrips::CompressedStrips(const CompressedView& view, const std::vector<Literal>& operands,
                                   int threads)
    : packing_{DType::f32, view.matrices, element_count(view.rows.shape),
               element_count(view.columns.shape) / view.matrices},
      op_(*view.source.as<Dequantize>()) {
  const Source source(view, operands);
  const auto& [codes, mask, table, scale, offset] = source.parts;
  const bool scales_in_f16 = scale && scale->view.dtype == DType::f16;
  const DType offset_dtype = offset ? offset->view.dtype : DType::u8;
  format_.dtype = codes.view.dtype;
  format_.bits = op_.bits;
  format_.scale_dtype = scales_in_f16 && offset_dtype != DType::f32 ? DType::f16 : DType::f32;
  format_.rounds_difference = scales_in_f16 && offset_dtype == DType::f16;
  format_.rounds_result = scales_in_f16 || view.is_rounded;
  plan_rows(source);
  plan_columns(source);

  // Each part ends with room for the leaf kernel to load a few vectors from its last element.
  const auto reserve = [&](int64_t bytes) {
    constexpr int64_t kSlack = 4 * kMaxLanes * sizeof(float);
    return std::exchange(bytes_, checked_add(bytes_, round_up(bytes, kCacheLine) + kSlack));
  };
  const Strip end = strip_at(packing_.matrices, 0);
  reserve(4 *
          (mask ? plan_streams(source, threads) : end.first_column * word_rows(packing_.depth)));
  masks_at_ = reserve(mask ? 2 * panel_index(end, packing_.depth) : 0);
  scales_at_ = reserve(scale ? scale_bytes(end, 0) : 0);
  tables_at_ = reserve(table ? 4 * table->view.element_count() : 0);
}

PackRequest CompressedStrips::request(const CompressedView& view,
                                      const std::vector<Literal>& operands, int threads) const {
  return {operands[0],
          text("cpu compressed {} +{} {}{} {}{} {}", joined(attribute_texts(op_)), view.origin,
               view.rows.shape, view.rows.strides, view.columns.shape, view.columns.strides,
               view.matrices),
          bytes_,
          [=, this](std::byte* packed) { pack(Source(view, operands), threads, packed); },
          {operands.begin() + 1, operands.end()}};
}

CompressedStrips::Strip CompressedStrips::strip_at(int64_t matrix, int64_t strip) const {
  return {matrix * packing_.strips() + strip,
          matrix * round_up(packing_.columns, kMaxLanes) + strip * kStripColumns,
          packing_.strip_columns(strip), packing_.strip_pitch(strip)};
}

void CompressedStrips::for_each_strip(int threads,
                                      const std::function<void(const Strip&)>& body) const {
  parallel(threads, packing_.matrices * packing_.strips(), [&](Tasks& own) {
    while (const auto task = own.next()) {
      body(strip_at(*task / packing_.strips(), *task % packing_.strips()));
    }
  });
}

int64_t CompressedStrips::scale_bytes(const Strip& strip, int64_t row) const {
  return scales_at_ + (strip.number * std::ssize(scale_shifts_) + row) * scale_pitch_ *
                          (op_.has_offset ? 2 : 1) * size_of(format_.scale_dtype);
}

void CompressedStrips::plan_rows(const Source& source) {
  const int64_t origin = source.columns[0];
  const int32_t first_table = source.table_of(origin);
  const int64_t first_scale = source.scale_of(origin);
  std::map<int64_t, int64_t> scale_rows;  // A conv meets each again at every tap.
  for (int64_t row = 0; row < packing_.depth; ++row) {
    const int32_t table_shift = source.table_of(origin + source.rows[row]) - first_table;
    const int64_t scale_shift = source.scale_of(origin + source.rows[row]) - first_scale;
    const auto [entry, is_new] = scale_rows.emplace(scale_shift, std::ssize(scale_shifts_));
    if (is_new) scale_shifts_.push_back(scale_shift);
    const Run run{row + 1, table_shift, entry->second};
    if (row > 0 && runs_.back().table_shift == table_shift &&
        runs_.back().scale_row == run.scale_row) {
      runs_.pop_back();
    }
    runs_.push_back(run);
  }
}

void CompressedStrips::plan_columns(const Source& source) {
  for_each_strip(1, [&](const Strip& strip) {
    const std::span<const int64_t> columns = source.columns_of(strip);
    int64_t scale = source.scale_of(columns[0]);
    uint8_t block = 0;
    for (int64_t j = 0; j < strip.pitch; ++j) {
      const int64_t column = columns[std::min(j, strip.columns - 1)];
      const int64_t previous = std::exchange(scale, source.scale_of(column));
      if (scale != previous) ++block;
      if (op_.has_scale) blocks_.push_back(block);
      if (op_.has_table) table_starts_.push_back(source.table_of(column));
    }
    scale_pitch_ = std::max<int64_t>(scale_pitch_, block + 1);
  });
}

int64_t CompressedStrips::plan_streams(const Source& source, int threads) {
  // First each entry counts the codes that follow it.
  starts_.resize(panel_index(strip_at(packing_.matrices, 0), start_rows()));
  for_each_strip(threads, [&](const Strip& strip) {
    const std::span<const int64_t> columns = source.columns_of(strip);
    for (int64_t row = 0; row < packing_.depth; ++row) {
      int64_t* counts = starts_.data() + panel_index(strip, start_rows()) +
                        row / ExpandArgs::kRowsPerStart * (strip.pitch / kMaxLanes);
      for (int64_t j = 0; j < strip.columns; ++j) {
        counts[j / kMaxLanes] += source.keeps(source.rows[row] + columns[j]) ? 1 : 0;
      }
    }
  });

  // Each stream starts a word of its own, so that threads can write them side by side.
  const int64_t in_word = 32 / ExpandArgs::sparse_width(op_.bits);
  int64_t position = 0;
  for_each_strip(1, [&](const Strip& strip) {
    const int64_t panels = strip.pitch / kMaxLanes;
    int64_t* starts = starts_.data() + panel_index(strip, start_rows());
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t i = 0; i < start_rows(); ++i) {
        position += std::exchange(starts[i * panels + panel], position);
      }
      position = round_up(position, in_word);
    }
  });
  return position / in_word;
}

void CompressedStrips::pack(const Source& source, int threads, std::byte* packed) const {
  std::memset(packed, 0, bytes_);
  const auto ranks = source.mask ? std::optional<RankedBits>(*source.mask) : std::nullopt;
  for_each_strip(threads, [&](const Strip& strip) {
    ranks ? pack_sparse(source, *ranks, strip, packed) : pack_dense(source, strip, packed);
    if (op_.has_scale) pack_scales(source, strip, packed);
  });
  if (!op_.has_table) return;

  auto* to = reinterpret_cast<float*>(packed + tables_at_);
  const int64_t size = source.vector << op_.bits;
  for (int64_t table = 0; table < source.parts.table->view.element_count(); table += size) {
    for (int64_t lane = 0; lane < source.vector; ++lane) {
      for (int64_t i = lane; i < size; i += source.vector) {
        *to++ = element(*source.parts.table, table + i);
      }
    }
  }
}

void CompressedStrips::pack_dense(const Source& source, const Strip& strip,
                                  std::byte* packed) const {
  const int bits = op_.bits;
  const std::span<const int64_t> columns = source.columns_of(strip);
  auto* words =
      reinterpret_cast<uint32_t*>(packed) + strip.first_column * word_rows(packing_.depth);
  for (int64_t first = 0; first < packing_.depth; first += 32 / bits, words += strip.pitch) {
    const int64_t end = std::min(first + 32 / bits, packing_.depth);
    for (int64_t row = first, count = 0; row < end; row += count) {
      // Rows whose codes follow each other, as a linear layer's do, are moved at once.
      const int64_t start = source.rows[row];
      count = 1;
      while (source.vector == 1 && row + count < end && source.rows[row + count] == start + count) {
        ++count;
      }
      const int width = static_cast<int>(count) * bits;
      const int shift = static_cast<int>(row - first) * bits;
      for (int64_t j = 0; j < strip.columns; ++j) {
        words[j] |= source.codes.read(source.place_of(start + columns[j]) * bits, width) << shift;
      }
    }
  }
}

void CompressedStrips::pack_sparse(const Source& source, const RankedBits& ranks,
                                   const Strip& strip, std::byte* packed) const {
  const int width = ExpandArgs::sparse_width(op_.bits);
  const int64_t panels = strip.pitch / kMaxLanes;
  const std::span<const int64_t> columns = source.columns_of(strip);
  auto* words = reinterpret_cast<uint32_t*>(packed);
  auto* masks =
      reinterpret_cast<uint16_t*>(packed + masks_at_) + panel_index(strip, packing_.depth);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const int64_t lanes = std::min(kMaxLanes, strip.columns - panel * kMaxLanes);
    int64_t bit = starts_[panel_index(strip, start_rows()) + panel] * width;
    for (int64_t row = 0; row < packing_.depth; ++row) {
      const auto element = [&](int lane) {
        return source.rows[row] + columns[panel * kMaxLanes + lane];
      };
      uint32_t kept = 0;
      for (int lane = 0; lane < lanes; ++lane)
        kept |= uint32_t{source.keeps(element(lane))} << lane;
      masks[row * panels + panel] = static_cast<uint16_t>(kept);
      for (; kept != 0; kept &= kept - 1, bit += width) {
        const int64_t position = ranks.rank(source.place_of(element(std::countr_zero(kept))));
        words[bit / 32] |= source.codes.read(position * op_.bits, op_.bits) << (bit % 32);
      }
    }
  }
}

void CompressedStrips::pack_scales(const Source& source, const Strip& strip,
                                   std::byte* packed) const {
  const std::span<const int64_t> columns = source.columns_of(strip);
  const uint8_t* blocks = blocks_.data() + strip.first_column;
  for (int64_t j = 0; j < strip.columns; ++j) {
    if (j > 0 && blocks[j] == blocks[j - 1]) continue;
    const int64_t first = source.scale_of(columns[j]);
    for (int64_t row = 0; row < std::ssize(scale_shifts_); ++row) {
      const auto copy = [&](const Literal& part, int64_t to) {
        write_as(format_.scale_dtype, packed + scale_bytes(strip, row), to,
                 element(part, first + scale_shifts_[row]));
      };
      copy(*source.parts.scale, blocks[j]);
      if (op_.has_offset) copy(*source.parts.offset, scale_pitch_ + blocks[j]);
    }
  }
}

void CompressedStrips::for_each_run(const std::byte* packed, const Strip& at, Range rows,
                                    const auto& body) const {
  ExpandArgs args = format_;
  args.columns = at.pitch;
  args.words = reinterpret_cast<const uint32_t*>(packed);
  if (op_.has_mask) {
    args.masks =
        reinterpret_cast<const uint16_t*>(packed + masks_at_) + panel_index(at, packing_.depth);
    args.starts = starts_.data() + panel_index(at, start_rows());
  } else {
    args.words += at.first_column * word_rows(packing_.depth);
  }
  if (op_.has_table) {
    args.tables = reinterpret_cast<const float*>(packed + tables_at_);
    args.table_starts = table_starts_.data() + at.first_column;
  }
  if (op_.has_scale) args.blocks = blocks_.data() + at.first_column;

  auto run = std::ranges::upper_bound(runs_, rows.begin, {}, &Run::end);
  for (args.first_row = rows.begin; args.first_row < rows.end; args.first_row = run++->end) {
    args.rows = std::min(run->end, rows.end) - args.first_row;
    args.table_shift = run->table_shift;
    if (op_.has_scale) {
      const std::byte* scales = packed + scale_bytes(at, run->scale_row);
      args.scales = scales;
      if (op_.has_offset) args.offsets = scales + scale_pitch_ * size_of(args.scale_dtype);
    }
    body(args);
  }
}

void CompressedStrips::expand(const KernelSet& kernels, const std::byte* packed, int64_t matrix,
                              int64_t strip, Range rows, float* out) const {
  for_each_run(packed, strip_at(matrix, strip), rows, [&](ExpandArgs& run) {
    run.out = out + (run.first_row - rows.begin) * run.columns;
    kernels.expand(run);
  });
}

void CompressedStrips::multiply(const KernelSet& kernels, const std::byte* packed, int64_t matrix,
                                int64_t strip, const DotArgs& args) const {
  DotArgs part = args;
  for (int64_t tap = 0; tap < args.tap_count; ++tap) {
    const Range rows{tap * args.depth, (tap + 1) * args.depth};
    for_each_run(packed, strip_at(matrix, strip), rows, [&](const ExpandArgs& run) {
      part.shift = args.shift + args.taps[tap] + run.first_row - rows.begin;
      kernels.expanding_dot(run, part);
      part.accumulate = true;
    });
  }
}

Range CompressedStrips::code_bytes(int64_t matrix, int64_t strip, Range rows) const {
  if (op_.has_mask) return {};
  const Strip at = strip_at(matrix, strip);
  const auto byte_of = [&](int64_t row) {
    return 4 * (at.first_column * word_rows(packing_.depth) + word_rows(row) * at.pitch);
  };
  return {byte_of(rows.begin), byte_of(rows.end)};
}

}  // namespace pippin::cpu
