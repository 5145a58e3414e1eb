#include "devices/cpu/sparse.h"

#include <numeric>

#include "devices/cpu/compressed_view.h"
#include "devices/cpu/sparse_chunk.h"
#include "devices/cpu/sparse_source.h"
#include "ops/ranked_bits.h"
#include "ops/sliding.h"

namespace pippin::cpu {
namespace {

static_assert(SparseChunk::kColumns == kStripColumns);

/// For each column of a chunk, the rows that have a nonzero.
using Masks = std::array<uint64_t, SparseChunk::kColumns>;

int64_t ones_in(const Masks& masks) {
  int64_t count = 0;
  for (const uint64_t mask : masks) count += std::popcount(mask);
  return count;
}

/// Reads a source a chunk at a time, to measure its strips and then to write them.
class SparsePacker {
 public:
  SparsePacker(SparseSource source, int threads)
      : source_(std::move(source)),
        threads_(threads),
        rows_(offsets_in(source_.rows, 0)),
        columns_(offsets_in(source_.columns, source_.origin)) {}

  SparseStrips measure() const {
    std::vector<int64_t> starts(strip_count() + 1);
    for_each_strip([&](int64_t strip) {
      for_each_chunk(strip,
                     [&](int64_t, const Masks& masks) { starts[strip + 1] += chunk_bytes(masks); });
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    return {std::move(starts)};
  }

  void pack(const SparseStrips& strips, std::byte* packed) const {
    const TensorView& from = source_.values.view;
    std::optional<RankedBits> ranks;
    if (source_.mask) {
      ranks.emplace(BitStream(source_.mask->view));
      check_code_count(BitStream(from), static_cast<int>(8 * size_of(from.dtype)), ranks->ones());
    }
    for_each_strip([&](int64_t strip) {
      std::byte* to = packed + strips.starts[strip];
      const std::span<const int64_t> columns = columns_of(strip);
      for_each_chunk(strip, [&](int64_t first_row, const Masks& masks) {
        write_chunk(masks, to, [&](int row, int64_t column) {
          const int64_t place = rows_[first_row + row] + columns[column];
          return read_as<float>(from.dtype, from.data, ranks ? ranks->rank(place) : place);
        });
        to += chunk_bytes(masks);
      });
    });
  }

 private:
  int64_t strip_count() const { return source_.packing.matrices * source_.packing.strips(); }

  void for_each_strip(const std::function<void(int64_t)>& body) const {
    parallel(threads_, strip_count(), [&](Tasks& own) {
      while (const auto strip = own.next()) body(*strip);
    });
  }

  std::span<const int64_t> columns_of(int64_t strip) const {
    const Packing& packing = source_.packing;
    const int64_t within = strip % packing.strips();
    return std::span(columns_).subspan(
        strip / packing.strips() * packing.columns + within * kStripColumns,
        packing.strip_columns(within));
  }

  /// Calls `body(first_row, masks)` for each chunk of a strip.
  void for_each_chunk(int64_t strip, const auto& body) const {
    const std::span<const int64_t> columns = columns_of(strip);
    Masks masks{};
    for (int64_t first = 0; first < std::ssize(rows_); first += SparseChunk::kDepth) {
      const auto rows =
          std::span(rows_).subspan(first, std::min(SparseChunk::kDepth, std::ssize(rows_) - first));
      for (size_t j = 0; j < columns.size(); ++j) masks[j] = mask_of(rows, columns[j]);
      body(first, masks);
    }
  }

  uint64_t mask_of(std::span<const int64_t> rows, int64_t column) const {
    const auto where = [&](auto is_kept) {
      uint64_t mask = 0;
      for (size_t k = rows.size(); k-- > 0;) mask = 2 * mask + (is_kept(rows[k] + column) ? 1 : 0);
      return mask;
    };
    if (source_.mask) {
      const auto* bytes = static_cast<const uint8_t*>(source_.mask->view.data);
      return where([=](int64_t place) { return (bytes[place >> 3] >> (place & 7) & 1) != 0; });
    }
    // Without its sign, a zero has no bits.
    return visit_width(source_.values.view.dtype, [&]<class Bits>(Bits) {
      return where([values = source_.values.view.data](int64_t place) {
        return static_cast<Bits>(load_unaligned<Bits>(values, place) << 1) != 0;
      });
    });
  }

  int64_t chunk_bytes(const Masks& masks) const {
    return SparseChunk::bytes(ones_in(masks), size_of(source_.packing.dtype));
  }

  void write_chunk(const Masks& masks, std::byte* to, const auto& value_at) const {
    const DType dtype = source_.packing.dtype;
    auto* chunk = reinterpret_cast<SparseChunk*>(to);
    std::byte* values = to + sizeof(SparseChunk);
    std::byte* places = values + ones_in(masks) * size_of(dtype);
    uint16_t count = 0;
    for (int64_t column = 0; column < SparseChunk::kColumns; ++column) {
      for (uint64_t mask = masks[column]; mask != 0; mask &= mask - 1, ++count) {
        places[count] = static_cast<std::byte>(std::countr_zero(mask));
        write_as(dtype, values, count, value_at(std::countr_zero(mask), column));
      }
      chunk->ends[column] = count;
    }
  }

  SparseSource source_;
  int threads_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
};

}  // namespace

PackPlan plan_sparse(const Machine& machine, Value product) {
  const SparseSource source = SparseSource::of(product).value();
  const auto packer = std::make_shared<const SparsePacker>(source, machine.threads);
  const auto strips = std::make_shared<const SparseStrips>(packer->measure());
  PackRequest request{source.values,
                      text("cpu sparse {} +{} {}{} {}{} {}", source.packing.dtype, source.origin,
                           source.rows.shape, source.rows.strides, source.columns.shape,
                           source.columns.strides, source.packing.matrices),
                      strips->starts.back() + kMaxLanes * size_of(DType::f32),
                      [=](std::byte* packed) {
                        within(describe(product->origins), [&] { packer->pack(*strips, packed); });
                      }};
  if (source.mask) request.companions.push_back(*source.mask);
  return {{.packing = source.packing, .sparse = strips}, request};
}

void bind_sparse(const Binding& binding) {
  binding.fusion.anchors[0].as<Conv>() ? bind_conv(binding) : bind_matmul(binding);
}

}  // namespace pippin::cpu
