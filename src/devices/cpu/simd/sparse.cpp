// Rows times a strip of sparse weights, in two ways that read one format. For a few rows, a vector
// of one column's nonzeros multiplies the elements that it looks up in each row. For more, the rows
// are transposed, so that each nonzero multiplies whole vectors of them.

#include "devices/cpu/simd/sparse.h"

#include "devices/cpu/simd/transpose.h"
#include "devices/cpu/sparse_chunk.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr int64_t kDepth = SparseChunk::kDepth;
constexpr int64_t kColumns = SparseChunk::kColumns;
/// Looking elements up takes two permutes on AVX-512, and a gather elsewhere.
constexpr int64_t kFewRows = kLanes == 16 ? 12 : 2;
constexpr int kLookedUpRows = kLanes == 16 ? 4 : 2;
/// A chunk of this many transposed rows, and their sums, fill L1.
constexpr int kBandVectors = kLanes == 16 ? 4 : 8;
constexpr int64_t kPrefetchBytes = 4096;

template <class Weight>
struct Chunk {
  explicit Chunk(const void* start)
      : ends(static_cast<const SparseChunk*>(start)->ends),
        count(ends[kColumns - 1]),
        values(reinterpret_cast<const Weight*>(ends + kColumns)),
        places(reinterpret_cast<const uint8_t*>(values + count)) {}

  const char* end() const {
    return reinterpret_cast<const char*>(ends) + SparseChunk::bytes(count, sizeof(Weight));
  }

  const uint16_t* ends;
  int64_t count;
  const Weight* values;
  const uint8_t* places;
};

/// Where, from a row's address, its element `k` lies.
HWY_INLINE int64_t offset_in_row(const DotArgs& args, int64_t k) {
  return args.shift + args.taps[k / args.depth] + k % args.depth;
}

/// Calls `body(at, read)` for each vector's worth of the chunk that starts at element `first`.
/// `read(row)` loads a row's elements from `first + at` on, as far as they are consecutive.
template <class Body>
HWY_INLINE void for_each_vector(const DotArgs& args, int64_t first, Body body) {
  const int64_t size = HWY_MIN(kDepth, args.tap_count * args.depth - first);
  for (int64_t at = 0; at < size;) {
    const int64_t offset = offset_in_row(args, first + at) - at;
    const int64_t end = HWY_MIN(size, at + args.depth - (first + at) % args.depth);
    for (; at + kLanes <= end; at += kLanes)
      body(at, [&](const float* row) { return load(row + (offset + at)); });
    if (at < end)
      body(at, [&](const float* row) { return load_first(end - at, row + (offset + at)); });
    at = end;
  }
}

/// The elements of a chunk of one row that the low six bits of `places` name.
HWY_INLINE Floats elements_at(const float* row, Ints places) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const auto among = [&](const float* half) {
    return Floats{_mm512_permutex2var_ps(load(half).raw, places.raw, load(half + 16).raw)};
  };
  return choose(hn::RebindMask(kF32, hn::TestBit(places, splat_int(32))), among(row + 32),
                among(row));
#else
  return hn::GatherIndex(kF32, row, places & splat_int(kDepth - 1));
#endif
}

/// Each column has a vector of sums for each row, whose lanes are added up at the end.
template <class Weight, int kHeight>
HWY_NOINLINE void look_up_rows(const DotArgs& args, int64_t row) {
  Floats all_sums[kColumns][kHeight];
  for (auto& sums : all_sums) {
    PIPPIN_UNROLL for (Floats& sum : sums) sum = splat(0);
  }
  HWY_ALIGN float x[kHeight][kDepth + kLanes] = {};

  const int64_t columns = args.columns;
  const void* next = args.weights;
  for (int64_t first = 0; first < args.tap_count * args.depth; first += kDepth) {
    for_each_vector(args, first, [&](int64_t at, auto read) {
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) store(read(args.rows[row + i]), x[i] + at);
    });
    const Chunk<Weight> chunk(next);
    next = chunk.end();
    const char* upcoming = reinterpret_cast<const char*>(chunk.ends) + kPrefetchBytes;
    for (int64_t column = 0, at = 0; column < columns; at = chunk.ends[column++]) {
      Floats sums[kHeight];
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) sums[i] = all_sums[column][i];
      // An empty column takes a turn too, which makes the branch predictable.
      const int64_t end = chunk.ends[column];
      do {
        __builtin_prefetch(upcoming + at * (sizeof(Weight) + 1));
        const Mask is_own = hn::FirstN(kF32, static_cast<uint8_t>(end - at));
        const Ints places = hn::PromoteTo(kI32, hn::LoadU(kU8, chunk.places + at));
        const Floats w = load(chunk.values + at);
        PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
          sums[i] = choose(is_own, mul_add(w, elements_at(x[i], places), sums[i]), sums[i]);
        }
      } while ((at += kLanes) < end);
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) all_sums[column][i] = sums[i];
    }
  }
  for (int i = 0; i < kHeight; ++i) {
    for (int64_t column = 0; column < columns; ++column)
      args.out[(row + i) * args.out_pitch + column] = sum_of(all_sums[column][i]);
  }
}

/// Takes the rows from `row` on, as many at a time as there are, up to `kHeight`.
template <class Weight, int kHeight = kLookedUpRows>
HWY_INLINE void few_rows(const DotArgs& args, int64_t row) {
  for (; row + kHeight <= args.row_count; row += kHeight) look_up_rows<Weight, kHeight>(args, row);
  if constexpr (kHeight > 1) few_rows<Weight, kHeight / 2>(args, row);
}

/// Up to `kBandVectors` vectors of rows, which lie along the lanes.
class Band {
 public:
  Band(const DotArgs& args, int64_t first_row, int64_t height)
      : args_(args), first_row_(first_row), height_(height) {
    for (int64_t i = 0; i < kBandVectors * kLanes; ++i)
      rows_[i] = args.rows[first_row + HWY_MIN(i, height - 1)];
    __builtin_memset(sums_, 0, sizeof(sums_));
  }

  template <class Weight>
  void multiply() {
    const int64_t depth = args_.tap_count * args_.depth;
    const void* next = args_.weights;
    for (int64_t first = 0; first < depth; first += kDepth) {
      transpose_rows(first);
      const Chunk<Weight> chunk(next);
      next = chunk.end();
      add_any({chunk.ends, widened(chunk), chunk.places,
               offset_in_row(args_, first + kDepth < depth ? first + kDepth : 0), chunk.end()});
    }
    transpose_sums();
  }

 private:
  using Line = float[kBandVectors * kLanes];

  /// A chunk's lists, and where the next chunk starts, in the rows and in the weights.
  struct Terms {
    const uint16_t* ends;
    const float* values;
    const uint8_t* places;
    int64_t upcoming_elements;
    const char* upcoming_weights;
  };

  HWY_NOINLINE void transpose_rows(int64_t first) {
    for (int64_t row = 0; row < height_; row += kLanes) {
      for_each_vector(args_, first, [&](int64_t at, auto read) __attribute__((always_inline)) {
        Floats square[kLanes];
        PIPPIN_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = read(rows_[row + i]);
        transpose_vectors(square);
        PIPPIN_UNROLL for (int k = 0; k < kLanes; ++k) store(square[k], x_[at + k] + row);
      });
    }
  }

  HWY_NOINLINE void transpose_sums() const {
    for (int64_t row = 0; row < height_; row += kLanes) {
      for (int64_t column = 0; column < args_.columns; column += kLanes) {
        Floats square[kLanes];
        PIPPIN_UNROLL for (int j = 0; j < kLanes; ++j) square[j] = load(sums_[column + j] + row);
        transpose_vectors(square);
        float* out = args_.out + (first_row_ + row) * args_.out_pitch + column;
        PIPPIN_UNROLL for (int i = 0; i < kLanes; ++i) {
          if (row + i < height_) store(square[i], out + i * args_.out_pitch);
        }
      }
    }
  }

  template <class Weight>
  const float* widened(const Chunk<Weight>& chunk) {
    if constexpr (std::is_same_v<Weight, float>) return chunk.values;
    for (int64_t i = 0; i < chunk.count; i += kLanes) store(load(chunk.values + i), widened_ + i);
    return widened_;
  }

  template <int kVectors>
  HWY_NOINLINE void add(const Terms terms) {
    for (int64_t column = 0, columns = args_.columns, at = 0; column < columns; ++column) {
      __builtin_prefetch(terms.upcoming_weights + column * 64, 0, 2);
      if (column < kVectors * kLanes) {
        PIPPIN_UNROLL for (int64_t k = 0; k < kDepth; k += kMaxLanes) {
          __builtin_prefetch(rows_[column] + terms.upcoming_elements + k, 0, 2);
        }
      }
      Floats sums[kVectors];
      PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) sums[i] = load(sums_[column] + i * kLanes);
      for (const int64_t end = terms.ends[column]; at < end; ++at) {
        const Floats w = load_splat(terms.values + at);
        const float* x = x_[terms.places[at]];
        PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) {
          sums[i] = mul_add(w, load(x + i * kLanes), sums[i]);
        }
      }
      PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) store(sums[i], sums_[column] + i * kLanes);
    }
  }

  template <int kVectors = kBandVectors>
  HWY_INLINE void add_any(const Terms& terms) {
    if constexpr (kVectors > 1) {
      if (height_ <= (kVectors - 1) * kLanes) return add_any<kVectors - 1>(terms);
    }
    add<kVectors>(terms);
  }

  const DotArgs& args_;
  int64_t first_row_;
  int64_t height_;
  const float* rows_[kBandVectors * kLanes];  // The last is repeated.
  alignas(64) Line x_[kDepth + kLanes];
  alignas(64) Line sums_[kColumns];
  alignas(64) float widened_[kDepth * kColumns];
};

template <class Weight>
const void* const* sparse_dot(const DotArgs& args) {
  if (args.row_count <= kFewRows) {
    few_rows<Weight>(args, 0);
    return args.wanted_lines;
  }
  const int64_t vectors = (args.row_count + kLanes - 1) / kLanes;
  for (int64_t row = 0, bands = (vectors + kBandVectors - 1) / kBandVectors; bands > 0; --bands) {
    const int64_t share = (vectors - row / kLanes + bands - 1) / bands * kLanes;
    Band(args, row, HWY_MIN(share, args.row_count - row)).multiply<Weight>();
    row += share;
  }
  return args.wanted_lines;
}

}  // namespace

Dot sparse_dot_kernel(DType weights) {
  if (weights == DType::f16) return sparse_dot<Half>;
  return weights == DType::bf16 ? sparse_dot<BFloat16> : sparse_dot<float>;
}

}  // namespace pippin::cpu::PIPPIN_ISA
