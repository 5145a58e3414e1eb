#include "devices/cpu/simd/moments.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr int kWide = 4;

/// Sums down some columns of a block, which are `kWidth` vectors wide.
template <int kWidth>
struct ColumnSums {
  Floats centres[kWidth];
  Floats deviations[kWidth];
  Floats squares[kWidth];

  /// `read(row, j)` gives a vector. `centre(sums)` turns the sums of the elements into the centres.
  HWY_INLINE ColumnSums(int64_t rows, const auto& read, const auto& centre) {
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) centres[j] = deviations[j] = squares[j] =
        splat(0);
    for (int64_t row = 0; row < rows; ++row) {
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) centres[j] = centres[j] + read(row, j);
    }
    centre(centres);
    for (int64_t row = 0; row < rows; ++row) {
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) add(j, read(row, j) - centres[j]);
    }
  }

  HWY_INLINE void add(int j, Floats deviation) {
    deviations[j] = deviations[j] + deviation;
    squares[j] = mul_add(deviation, deviation, squares[j]);
  }
};

/// A lane for each of `count` columns from `first`. Only one vector can be incomplete.
template <int kWidth>
void across_columns(const LoopArgs& args, int64_t first, int64_t count) {
  const bool is_whole = kWidth > 1 || count == kLanes;
  const auto read = [&](int64_t row, int j) {
    const float* from = row_of<const float>(args.in[0], row) + first + j * kLanes;
    return is_whole ? load(from) : load_first(count, from);
  };
  const ColumnSums<kWidth> sums(args.rows, read, [&](auto& totals) {
    for (Floats& total : totals) total = total / splat(static_cast<float>(args.rows));
  });
  for (int j = 0; j < kWidth; ++j) {
    const Floats results[] = {sums.centres[j], sums.deviations[j], sums.squares[j]};
    for (int i = 0; i < 3; ++i) {
      float* to = row_of<float>(args.out, i) + first + j * kLanes;
      is_whole ? store(results[i], to) : store_first(count, results[i], to);
    }
  }
}

float sum_of_all(const Floats (&x)[kWide]) { return sum_of((x[0] + x[1]) + (x[2] + x[3])); }

/// All the lanes for one column, whose elements are consecutive.
void along_column(const LoopArgs& args, int64_t column) {
  const float* from = static_cast<const float*>(args.in[0].data) + column * args.in[0].step;
  const int64_t runs = args.rows / (kWide * kLanes);
  const auto for_the_rest = [&](const auto& body) {
    for (int64_t at = runs * kWide * kLanes; at < args.rows; at += kLanes) {
      const int64_t count = args.rows - at < kLanes ? args.rows - at : kLanes;
      body(count == kLanes ? load(from + at) : load_first(count, from + at),
           hn::FirstN(kF32, count));
    }
  };
  const auto read = [&](int64_t run, int j) { return load(from + (run * kWide + j) * kLanes); };
  ColumnSums<kWide> sums(runs, read, [&](auto& totals) {
    for_the_rest([&](Floats x, Mask) { totals[0] = totals[0] + x; });
    const Floats centre = splat(sum_of_all(totals) / static_cast<float>(args.rows));
    for (Floats& total : totals) total = centre;
  });
  for_the_rest([&](Floats x, Mask is_real) {
    sums.add(0, hn::IfThenElseZero(is_real, x - sums.centres[0]));
  });
  row_of<float>(args.out, 0)[column] = hn::GetLane(sums.centres[0]);
  row_of<float>(args.out, 1)[column] = sum_of_all(sums.deviations);
  row_of<float>(args.out, 2)[column] = sum_of_all(sums.squares);
}

}  // namespace

void moments(const LoopArgs& given) {
  const LoopArgs args = given;
  int64_t column = 0;
  if (args.in[0].step != 1) {
    for (; column < args.columns; ++column) along_column(args, column);
    return;
  }
  for (; column + kWide * kLanes <= args.columns; column += kWide * kLanes)
    across_columns<kWide>(args, column, kWide * kLanes);
  for (; column < args.columns; column += kLanes)
    across_columns<1>(args, column,
                      args.columns - column < kLanes ? args.columns - column : kLanes);
}

}  // namespace pippin::cpu::PIPPIN_ISA
