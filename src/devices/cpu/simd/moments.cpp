#include "devices/cpu/simd/moments.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr int kWide = 4;

/// Sums down some columns of a block, which are `kWidth` vectors wide. The deviations are weighted
/// by the second operand if there is one, and otherwise by themselves.
template <int kWidth, bool kHasWeights>
struct ColumnSums {
  Floats centres[kWidth];
  Floats weights[kWidth];
  Floats products[kWidth];

  /// `read(operand, row, j)` gives a vector. `centre(sums)` turns the sums of the elements into the
  /// centres.
  HWY_INLINE ColumnSums(int64_t rows, const auto& read, const auto& centre) {
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) centres[j] = weights[j] = products[j] = splat(0);
    for (int64_t row = 0; row < rows; ++row) {
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) centres[j] = centres[j] + read(0, row, j);
    }
    centre(centres);
    for (int64_t row = 0; row < rows; ++row) {
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
        add(j, read(0, row, j) - centres[j], [&] { return read(1, row, j); });
      }
    }
  }

  HWY_INLINE void add(int j, Floats deviation, const auto& read_weight) {
    const Floats weight = kHasWeights ? read_weight() : deviation;
    weights[j] = weights[j] + weight;
    products[j] = mul_add(weight, deviation, products[j]);
  }
};

/// A lane for each of `count` columns from `first`. Only one vector can be incomplete.
template <int kWidth, bool kHasWeights>
void across_columns(const LoopArgs& args, int64_t first, int64_t count) {
  const bool is_whole = kWidth > 1 || count == kLanes;
  const auto read = [&](int operand, int64_t row, int j) {
    const float* from = row_of<const float>(args.in[operand], row) + first + j * kLanes;
    return is_whole ? load(from) : load_first(count, from);
  };
  const ColumnSums<kWidth, kHasWeights> sums(args.rows, read, [&](auto& totals) {
    for (Floats& total : totals) total = total / splat(static_cast<float>(args.rows));
  });
  for (int j = 0; j < kWidth; ++j) {
    const Floats results[] = {sums.centres[j], sums.weights[j], sums.products[j]};
    for (int i = 0; i < 3; ++i) {
      float* to = row_of<float>(args.out, i) + first + j * kLanes;
      is_whole ? store(results[i], to) : store_first(count, results[i], to);
    }
  }
}

float sum_of_all(const Floats (&x)[kWide]) { return sum_of((x[0] + x[1]) + (x[2] + x[3])); }

/// All the lanes for one column, whose elements are consecutive.
template <bool kHasWeights>
void along_column(const LoopArgs& args, int64_t column) {
  const auto start = [&](int operand) {
    return static_cast<const float*>(args.in[operand].data) + column * args.in[operand].step;
  };
  const int64_t runs = args.rows / (kWide * kLanes);
  const auto for_the_rest = [&](const auto& body) {
    for (int64_t at = runs * kWide * kLanes; at < args.rows; at += kLanes) {
      const int64_t count = args.rows - at < kLanes ? args.rows - at : kLanes;
      const auto read_rest = [&](int operand) {
        return count == kLanes ? load(start(operand) + at) : load_first(count, start(operand) + at);
      };
      body(read_rest, hn::FirstN(kF32, count));
    }
  };
  const auto read = [&](int operand, int64_t run, int j) {
    return load(start(operand) + (run * kWide + j) * kLanes);
  };
  ColumnSums<kWide, kHasWeights> sums(runs, read, [&](auto& totals) {
    for_the_rest([&](const auto& rest, Mask) { totals[0] = totals[0] + rest(0); });
    const Floats centre = splat(sum_of_all(totals) / static_cast<float>(args.rows));
    for (Floats& total : totals) total = centre;
  });
  for_the_rest([&](const auto& rest, Mask is_real) {
    sums.add(0, hn::IfThenElseZero(is_real, rest(0) - sums.centres[0]), [&] { return rest(1); });
  });
  row_of<float>(args.out, 0)[column] = hn::GetLane(sums.centres[0]);
  row_of<float>(args.out, 1)[column] = sum_of_all(sums.weights);
  row_of<float>(args.out, 2)[column] = sum_of_all(sums.products);
}

template <bool kHasWeights>
void all_columns(const LoopArgs args) {
  int64_t column = 0;
  if (args.in[0].step != 1) {
    for (; column < args.columns; ++column) along_column<kHasWeights>(args, column);
    return;
  }
  for (; column + kWide * kLanes <= args.columns; column += kWide * kLanes)
    across_columns<kWide, kHasWeights>(args, column, kWide * kLanes);
  for (; column < args.columns; column += kLanes)
    across_columns<1, kHasWeights>(args, column,
                                   args.columns - column < kLanes ? args.columns - column : kLanes);
}

}  // namespace

void moments(const LoopArgs& given) {
  given.in[1].data ? all_columns<true>(given) : all_columns<false>(given);
}

}  // namespace pippin::cpu::PIPPIN_ISA
