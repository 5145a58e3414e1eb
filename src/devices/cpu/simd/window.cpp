// Depthwise conv and pooling. A tile is a few neighbouring pixels and one vector of channels. Every
// tile takes a pixel's taps in the same order, so which one computes it makes no difference.

#include "devices/cpu/simd/window.h"

#include "devices/cpu/simd/finish.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

template <Fold kFold>
HWY_INLINE Floats identity() {
  return splat(kFold == Fold::max ? -kInfinity : 0);
}

template <Fold kFold>
HWY_INLINE Floats folded(Floats total, Floats x, Floats weight) {
  if constexpr (kFold == Fold::weighted_sum) return mul_add(x, weight, total);
  if constexpr (kFold == Fold::sum) return total + x;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // The instruction keeps a NaN in its second operand, so no comparison need wait for the total.
  x = in_register(x);
  return choose(hn::IsNaN(x), x, hn::Max(x, total));
#else
  return maximum(total, x);
#endif
}

/// Where a tile's windows lie along a line.
struct Span {
  int64_t start;   // Of the first window.
  bool is_inside;  // Whether no tap falls on the padding.
  int64_t first_tap = 0;
  int64_t end_tap;  // The others fall on the padding for every pixel.

  HWY_INLINE Span(const WindowAxis& axis, int64_t pixel, int64_t pixels)
      : start(pixel * axis.step - axis.before), end_tap(axis.window) {
    const int64_t last = start + (pixels - 1) * axis.step;
    is_inside = start >= 0 && last + (axis.window - 1) * axis.dilation < axis.size;
    if (last < 0) first_tap = -last / axis.dilation;
    if (start + (axis.window - 1) * axis.dilation >= axis.size) {
      end_tap = start < axis.size ? (axis.size - 1 - start) / axis.dilation + 1 : 0;
    }
  }
};

/// For any window. If `kIsTail`, it is one vector wide, and the channels end within that.
template <Fold kFold, int kHeight, int kWidth, bool kIsTail>
HWY_INLINE void tile(const WindowArgs& args, const Span& span, int64_t row, int64_t column) {
  const int64_t left = args.columns - column;
  const auto read = [&](const float* from) __attribute__((always_inline)) {
    return kIsTail ? load_first(left, from) : load(from);
  };
  const WindowAxis axis = args.axis;
  const int64_t hop = axis.step * args.pitch;
  Floats totals[kHeight][kWidth];
  PIPPIN_UNROLL for (auto& line : totals) {
    PIPPIN_UNROLL for (Floats& total : line) total = identity<kFold>();
  }

  for (const WindowLine* line = args.lines; line != args.lines + args.line_count; ++line) {
    for (int64_t tap = span.first_tap; tap < span.end_tap; ++tap) {
      Floats weights[kWidth];
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
        weights[j] = kFold == Fold::weighted_sum
                         ? read(line->weights + tap * args.weight_pitch + column + j * kLanes)
                         : splat(0);
      }
      const int64_t x = span.start + tap * axis.dilation;
      const int64_t offset = x * args.pitch + column;
      const auto take = [&](int i) __attribute__((always_inline)) {
        const float* pixel = line->pixels + (offset + i * hop);
        PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) totals[i][j] =
            folded<kFold>(totals[i][j], read(pixel + j * kLanes), weights[j]);
      };
      if (span.is_inside) {
        PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) take(i);
      } else {
        PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
          if (static_cast<uint64_t>(x + i * axis.step) < static_cast<uint64_t>(axis.size)) take(i);
        }
      }
    }
  }
  store_tile(totals, args, row, column);
}

/// For a short window without dilation, whose weights stay in registers while each pixel is loaded
/// once. No more than `kWindow / 2` pixels at either end may be padding.
template <int kHeight, int kWindow, int kStep>
HWY_INLINE void short_tile(const WindowArgs& args, int64_t start, int64_t row, int64_t column) {
  constexpr int kReach = (kHeight - 1) * kStep + kWindow;
  Floats sums[kHeight][1];
  PIPPIN_UNROLL for (auto& sum : sums) sum[0] = splat(0);

  for (const WindowLine* line = args.lines; line != args.lines + args.line_count; ++line) {
    Floats weights[kWindow];
    PIPPIN_UNROLL for (int tap = 0; tap < kWindow; ++tap) {
      weights[tap] = load(line->weights + tap * args.weight_pitch + column);
    }
    int64_t offset = start * args.pitch + column;
    _Pragma("GCC unroll 32") for (int x = 0; x < kReach; ++x, offset += args.pitch) {
      if (x < kWindow / 2 && start + x < 0) continue;
      if (x >= kReach - kWindow / 2 && start + x >= args.axis.size) continue;
      const Floats pixel = in_register(load(line->pixels + offset));
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
        const int tap = x - i * kStep;
        if (tap >= 0 && tap < kWindow) sums[i][0] = mul_add(pixel, weights[tap], sums[i][0]);
      }
    }
  }
  store_tile(sums, args, row, column);
}

/// Does the whole vectors of channels if the window suits, and returns how many channels that was.
template <int kHeight, int kWindow, int kStep>
HWY_NOINLINE int64_t short_band(const WindowArgs& given, int64_t start, int64_t row) {
  const WindowArgs args = given;
  const int64_t end = start + (kHeight - 1) * kStep + kWindow;
  if (start < -kWindow / 2 || end > args.axis.size + kWindow / 2) return 0;
  int64_t column = 0;
  for (; column + kLanes <= args.columns; column += kLanes) {
    short_tile<kHeight, kWindow, kStep>(args, start, row, column);
  }
  return column;
}

/// Every channel of `kHeight` pixels.
template <Fold kFold, int kHeight>
HWY_NOINLINE void band(const WindowArgs& args, int64_t row) {
  const WindowAxis& axis = args.axis;
  const int64_t start = (args.first_pixel + row) * axis.step - axis.before;
  int64_t column = 0;
  if constexpr (kFold == Fold::weighted_sum && kHeight >= 7) {
    const auto is = [&](int window, int step) {
      return axis.window == window && axis.step == step && axis.dilation == 1;
    };
    if (is(3, 1)) column = short_band<kHeight, 3, 1>(args, start, row);
    if (is(3, 2)) column = short_band<kHeight, 3, 2>(args, start, row);
    if (is(5, 1)) column = short_band<kHeight, 5, 1>(args, start, row);
    if (is(7, 1)) column = short_band<kHeight, 7, 1>(args, start, row);
    if (column == args.columns) return;
  }
  const Span span(axis, args.first_pixel + row, kHeight);
  if constexpr (constexpr int kWidth = kHeight == 1 ? 4 : 8 / kHeight; kWidth > 1) {
    for (; column + kWidth * kLanes <= args.columns; column += kWidth * kLanes) {
      tile<kFold, kHeight, kWidth, false>(args, span, row, column);
    }
  }
  for (; column + kLanes <= args.columns; column += kLanes) {
    tile<kFold, kHeight, 1, false>(args, span, row, column);
  }
  if (column < args.columns) tile<kFold, kHeight, 1, true>(args, span, row, column);
}

template <Fold kFold>
void slide(const WindowArgs& args) {
  for (int64_t row = 0; row < args.pixels;) {
    const int64_t left = args.pixels - row;
    // Pictures are often 7 · 2ⁿ pixels wide.
    const int64_t height = left % 7 == 0 && left % 8 != 0 ? 7 : left >= 8 ? 8 : left >= 4 ? 4 : 1;
    if (height == 8) band<kFold, 8>(args, row);
    if (height == 7) band<kFold, 7>(args, row);
    if (height == 4) band<kFold, 4>(args, row);
    if (height == 1) band<kFold, 1>(args, row);
    row += height;
  }
}

}  // namespace

Slide slide_kernel(Fold fold) {
  if (fold == Fold::weighted_sum) return slide<Fold::weighted_sum>;
  return fold == Fold::sum ? slide<Fold::sum> : slide<Fold::max>;
}

}  // namespace pippin::cpu::PIPPIN_ISA
