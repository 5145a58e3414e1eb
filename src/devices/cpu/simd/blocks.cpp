// Rows of bytes times ggml's blocks. A lane is a column. Codes are unpacked in registers, a group's
// products are summed exactly, and only that sum is scaled. A strip is read in order.

#include "devices/cpu/simd/blocks.h"

#include "devices/cpu/simd/short_blocks.h"
#include "devices/cpu/simd/vector.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

namespace pippin::cpu::avx2 {
const BlockLeaves* block_leaves();  // NOLINT(readability-redundant-declaration)
}

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr bool kHasVnni = HWY_TARGET <= HWY_AVX3;
constexpr int64_t kRun = BlockFormat::kRun;
constexpr int kStripVectors = BlockFormat::kColumns / kLanes;
/// The tallest tile, and the most sums that any may keep in registers.
constexpr int kRows = kHasVnni ? 6 : 4;
constexpr int kSums = kHasVnni ? 24 : 8;
/// A few rows wait for memory. Fetching this far ahead gains a third on Zen 5, but loses on Zen 3.
constexpr int64_t kPrefetchBytes = kHasVnni ? 4096 : 0;

constexpr hn::Repartition<uint8_t, decltype(kF32)> kBytes;
constexpr hn::Rebind<int8_t, decltype(kF32)> kI8;

/// Without VNNI, pairs of products are added in 16 bits. Unless codes take a whole byte, a group's
/// sum stays there, which halves the multiplies. It may wrap on the way, but it ends in range: for
/// that, codes of 5 bits are centred even if they have a minimum. Those of 6 have groups of 16.
constexpr bool sums_shorts(int bits, bool has_table) { return !kHasVnni && bits < 8 && !has_table; }
constexpr int kFiveBitCentre = 16;

/// What each sum starts from, to make up for the weights' zero. A lane of `codes` stands for every
/// `kLanes`th element of the group.
int32_t start_of(const BlockFormat& format, Ints codes, int32_t total) {
  if (!sums_shorts(format.bits, format.has_table)) return -format.zero * total;
  const int zero = format.bits == 5 ? kFiveBitCentre : format.zero;
  const auto are_upper = hn::TestBit(hn::Iota(kI32, 0), splat_int(2));
  const int32_t upper = hn::GetLane(hn::SumOfLanes(kI32, hn::IfThenElseZero(are_upper, codes)));
  return -zero * upper << 16 | (-zero * (total - upper) & 0xffff);
}

void round(const BlockFormat& given, const float* row, int64_t elements, float* words) {
  if (given.has_shorts()) return round_to_shorts(row, elements, words);
  auto* to = reinterpret_cast<RoundedRun*>(words);
  constexpr int kVectors = kRun / kLanes;
  const BlockFormat format = given;
  for (RoundedRun* run = to; run != to + elements / kRun; ++run, row += kRun) {
    // Compared as integers, a NaN is the largest magnitude, and so spoils the scale.
    Ints largest = bits_of(splat(0x1p-118F));
    PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) {
      largest = hn::Max(largest, bits_of(hn::Abs(load(row + i * kLanes))));
    }
    const float peak = hn::GetLane(from_bits(hn::MaxOfLanes(kI32, largest)));
    const Floats inverse = splat(127 / peak);
    Ints halves[2] = {splat_int(0), splat_int(0)};
    PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) {
      const Ints codes = hn::NearestInt(load(row + i * kLanes) * inverse);
      hn::StoreU(hn::DemoteTo(kI8, codes), kI8, run->codes + i * kLanes);
      halves[2 * i / kVectors] += codes;
    }
    const float scale = run->scale = peak * (1.0F / 127);
    const auto note = [&](int group, Ints codes) {
      const auto sum = static_cast<int16_t>(hn::GetLane(hn::SumOfLanes(kI32, codes)));
      run->starts[group] = start_of(format, codes, sum);
      run->totals[group] = scale * sum;
    };
    note(0, format.groups == 1 ? halves[0] + halves[1] : halves[0]);
    if (format.groups == 2) note(1, halves[1]);
  }
}

template <int kBitCount, bool kHasTable = false>
struct Codes {
  static constexpr int kBits = kBitCount;
  static constexpr bool kSumShorts = sums_shorts(kBits, kHasTable);
  /// Even one pair of products of unsigned bytes would overflow. So their zero is taken off first,
  /// and their signs move to the rows.
  static constexpr bool kAreSigned = !kHasVnni && !kSumShorts;

  explicit Codes(const BlockFormat& format) : table(hn::LoadDup128(kBytes, format.table)) {}

  /// One step of a vector of columns, from their words in a run's first row.
  template <int kStep>
  HWY_INLINE Ints at(const uint8_t* words) const {
    Ints codes = part<BlockFormat::low_plane(kBits), kStep>(words);
    constexpr BlockFormat::Plane kHigh = BlockFormat::high_plane(kBits);
    if constexpr (kHigh.width > 0) codes = codes | part<kHigh, kStep>(words);
    if constexpr (kHasTable) codes = hn::TableLookupBytes(table, codes);
    return kAreSigned ? codes ^ hn::BitCast(kI32, hn::Set(kBytes, 0x80)) : codes;
  }

  static HWY_INLINE Ints add_products(Ints codes, Ints factors, Ints sums) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(codes.raw), "v"(factors.raw));
#else
    if constexpr (kSumShorts) {
      sums.raw = _mm256_add_epi16(sums.raw, _mm256_maddubs_epi16(codes.raw, factors.raw));
    } else {
      sums += widen({_mm256_maddubs_epi16(_mm256_abs_epi8(codes.raw),
                                          _mm256_sign_epi8(factors.raw, codes.raw))});
    }
    asm("" : "+v"(sums.raw));  // Or g++ takes all the products first, and runs out of registers.
#endif
    return sums;
  }

  /// The sum of each lane's two halves.
  static HWY_INLINE Ints widen(Ints shorts) {
    constexpr hn::Repartition<int16_t, decltype(kF32)> kShorts;
    Ints unused;
    return hn::ReorderWidenMulAccumulate(kI32, hn::BitCast(kShorts, shorts), hn::Set(kShorts, 1),
                                         splat_int(0), unused);
  }

  template <BlockFormat::Plane kPlane, int kStep>
  static HWY_INLINE Ints part(const uint8_t* words) {
    const Ints word =
        hn::BitCast(kI32, hn::LoadU(kBytes, words + kPlane.row(kStep) * BlockFormat::kRowBytes));
    if constexpr (kPlane.width == 8) return word;
    constexpr int kUp = kPlane.lowest_bit - kPlane.shift(kStep);
    const Ints mask = splat_int(static_cast<int32_t>(kPlane.mask() << kPlane.lowest_bit));
    if constexpr (kUp > 0) return hn::ShiftLeft<kUp>(word) & mask;
    if constexpr (kUp < 0) return hn::ShiftRight<-kUp>(word) & mask;
    return word & mask;
  }

  hn::Vec<decltype(kBytes)> table;
};

/// Where the scales of a group lie, or its minima.
struct Factors {
  const uint8_t* own;
  const uint8_t* units;  // Null unless they are nested.
  bool are_bf16;

  HWY_INLINE Floats at(int64_t column) const {
    if (units) {
      const auto multiples = hn::LoadU(kI8, reinterpret_cast<const int8_t*>(own) + column);
      return hn::ConvertTo(kF32, hn::PromoteTo(kI32, multiples)) *
             load(reinterpret_cast<const Half*>(units) + column);
    }
    if (HWY_UNLIKELY(are_bf16)) return load(reinterpret_cast<const BFloat16*>(own) + column);
    return load(reinterpret_cast<const Half*>(own) + column);
  }
};

/// The sums of one group, for some rows and some vectors of columns.
template <class Codes, int kHeight, int kWidth>
struct Sums {
  using Rows = const RoundedRun* [kHeight];

  HWY_INLINE void start(const Rows& rows, int group) {
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      const Ints first = splat_int(Codes::kAreSigned ? 0 : rows[i]->starts[group]);
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) sums[i][j] = first;
    }
  }

  /// Adds the steps up to `kEnd`.
  template <int kStep, int kEnd>
  HWY_INLINE void add(const Rows& rows, const Codes& codes, const uint8_t* words) {
    asm("" : "+r"(words));  // Words that steps share are cheaper to load again than to keep.
    Ints w[kWidth];
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
      w[j] = codes.template at<kStep>(words + 4 * j * kLanes);
    }
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      const Ints x = bits_of(load_splat(reinterpret_cast<const float*>(rows[i]->codes) + kStep));
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
        sums[i][j] = Codes::add_products(w[j], x, sums[i][j]);
      }
    }
    if constexpr (kStep + 1 < kEnd) add<kStep + 1, kEnd>(rows, codes, words);
  }

  /// These sums take all the registers, so the scaled ones are kept in the result.
  template <bool kHasMinima>
  HWY_INLINE void add_to(float* out, const Rows& rows, int group, const Factors& scales,
                         const Factors& minima, int64_t column) const {
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
      const Floats scale = scales.at(column + j * kLanes);
      Floats minimum = kHasMinima ? minima.at(column + j * kLanes) : scale;
      if constexpr (Codes::kSumShorts && Codes::kBits == 5)
        minimum = mul_add(splat(kFiveBitCentre), scale, minimum);
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
        float* to = out + i * BlockFormat::kColumns + j * kLanes;
        const Ints whole = Codes::kSumShorts ? Codes::widen(sums[i][j]) : sums[i][j];
        const Floats term = hn::ConvertTo(kF32, whole) * splat(rows[i]->scale);
        Floats sum = mul_add(term, scale, load(to));
        if constexpr (kHasMinima) sum = mul_add(splat(rows[i]->totals[group]), minimum, sum);
        store(sum, to);
      }
    }
  }

  Ints sums[kHeight][kWidth];
};

template <class Codes, int kHeight, int kWidth>
HWY_NOINLINE void tile(const BlockFormat& format, const DotArgs& args, int64_t row,
                       int64_t column) {
  const Codes codes(format);
  float* out = args.out + row * BlockFormat::kColumns + column;
  const RoundedRun* rows[kHeight];
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
    rows[i] = reinterpret_cast<const RoundedRun*>(args.rows[row + i]);
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
      store(splat(0), out + i * BlockFormat::kColumns + j * kLanes);
    }
  }

  const int groups = format.groups;
  const bool has_minima = format.has_minima;
  const bool are_bf16 = format.has_bf16_scales;
  const int64_t unit_bytes = format.unit_bytes();
  const int64_t factor_bytes = format.factor_bytes();
  const int64_t head_bytes = format.head_bytes();
  const int64_t run_bytes = head_bytes + Codes::kBits * BlockFormat::kRowBytes;
  const int64_t runs = args.depth / RoundedRun::kWords;
  const auto* head = static_cast<const uint8_t*>(args.weights);
  const uint8_t* units = nullptr;
  for (int64_t run = 0; run < runs; ++run) {
    if (unit_bytes > 0 && run % BlockFormat::kNestedRuns == 0) {
      units = head;
      head += unit_bytes;
    }
    if constexpr (kPrefetchBytes > 0 && kHeight < kRows) {
      for (int64_t at = 0; at < run_bytes; at += 64) __builtin_prefetch(head + kPrefetchBytes + at);
    }
    const uint8_t* words = head + head_bytes + 4 * column;
    Sums<Codes, kHeight, kWidth> sums;
    const auto finish = [&](int group) __attribute__((always_inline)) {
      const Factors scales{head + group * factor_bytes, units, are_bf16};
      if (!has_minima) return sums.template add_to<false>(out, rows, group, scales, {}, column);
      const Factors minima{scales.own + head_bytes / 2, units ? units + unit_bytes / 2 : units,
                           false};
      sums.template add_to<true>(out, rows, group, scales, minima, column);
    };
    sums.start(rows, 0);
    sums.template add<0, 4>(rows, codes, words);
    if (groups == 2) {
      finish(0);
      sums.start(rows, 1);
    }
    sums.template add<4, 8>(rows, codes, words);
    finish(groups - 1);
    head += run_bytes;
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i)++ rows[i];
  }
}

/// Takes the rows from `row` on, as many at a time as there are, up to `kHeight`.
template <class Codes, int kHeight = kRows>
HWY_INLINE void tiles(const BlockFormat& format, const DotArgs& args, int64_t row = 0) {
  constexpr int kWidth = HWY_MIN(kSums / kHeight, kStripVectors);
  for (; row + kHeight <= args.row_count; row += kHeight) {
    for (int64_t vector = 0; vector < kStripVectors; vector += kWidth)
      tile<Codes, kHeight, kWidth>(format, args, row, vector * kLanes);
  }
  if constexpr (kHeight > 1) tiles<Codes, kHeight / 2>(format, args, row);
}

void dot(const BlockFormat& format, const DotArgs& args) {
  if (format.has_shorts()) return dot_of_shorts(args);
  if (format.has_table) return tiles<Codes<4, true>>(format, args);
  switch (format.bits) {
    case 2: return tiles<Codes<2>>(format, args);
    case 3: return tiles<Codes<3>>(format, args);
    case 4: return tiles<Codes<4>>(format, args);
    case 5: return tiles<Codes<5>>(format, args);
    case 6: return tiles<Codes<6>>(format, args);
    default: return tiles<Codes<8>>(format, args);
  }
}

constexpr BlockLeaves kLeaves{round, dot};

}  // namespace

const BlockLeaves* block_leaves() {
  return !kHasVnni || __builtin_cpu_supports("avx512vnni") ? &kLeaves : avx2::block_leaves();
}

}  // namespace pippin::cpu::PIPPIN_ISA

#else

const pippin::cpu::BlockLeaves* pippin::cpu::PIPPIN_ISA::block_leaves() { return nullptr; }

#endif
