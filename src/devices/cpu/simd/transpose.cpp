#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr int64_t kSide = kLanes >= 4 ? 4 : 1;

/// Swaps the rows and columns of a square of `kSide`.
HWY_INLINE void transpose_square(const float* from, int64_t from_pitch, float* to,
                                 int64_t to_pitch) {
#if HWY_TARGET == HWY_SCALAR
  (void)from_pitch, (void)to_pitch;
  __builtin_memcpy(to, from, sizeof(float));
#else
  const hn::FixedTag<float, 4> four;
  const auto row = [&](int i) { return hn::LoadU(four, from + i * from_pitch); };
  const auto even_low = hn::InterleaveLower(four, row(0), row(2));
  const auto odd_low = hn::InterleaveLower(four, row(1), row(3));
  const auto even_high = hn::InterleaveUpper(four, row(0), row(2));
  const auto odd_high = hn::InterleaveUpper(four, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(four, even_low, odd_low), four, to);
  hn::StoreU(hn::InterleaveUpper(four, even_low, odd_low), four, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(four, even_high, odd_high), four, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(four, even_high, odd_high), four, to + 3 * to_pitch);
#endif
}

}  // namespace

void transpose(const LoopArgs& given) {
  const LoopArgs args = given;
  const auto* from = static_cast<const float*>(args.in[0].data);
  const int64_t step = args.in[0].step;
  const auto copy_singly = [&](int64_t first_row, int64_t column) {
    for (int64_t row = first_row; row < args.rows; ++row) {
      __builtin_memcpy(row_of<float>(args.out, row) + column, from + column * step + row,
                       sizeof(float));
    }
  };
  const int64_t whole_rows = args.rows / kSide * kSide;
  int64_t column = 0;
  for (; column + kSide <= args.columns; column += kSide) {
    for (int64_t row = 0; row < whole_rows; row += kSide) {
      transpose_square(from + column * step + row, step, row_of<float>(args.out, row) + column,
                       args.out.pitch);
    }
    for (int64_t i = 0; i < kSide; ++i) copy_singly(whole_rows, column + i);
  }
  for (; column < args.columns; ++column) copy_singly(0, column);
}

}  // namespace pippin::cpu::PIPPIN_ISA
