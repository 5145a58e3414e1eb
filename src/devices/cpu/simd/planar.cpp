// The register tile of channels-first data: a few output channels by a few vectors of pixels.

#include "devices/cpu/simd/vector.h"
#include "devices/cpu/simd/window.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr int kNarrow = kLanes == 16 ? 4 : 2;
/// For three outputs or fewer, which need more vectors to hide the latency of their sums.
constexpr int kWide = 2 * kNarrow;
constexpr int64_t kVectorsInRun = kMaxLanes / kLanes;

template <int kHeight, int kWidth>
HWY_NOINLINE void tile(const PlanarArgs& args, int64_t output, int64_t vector) {
  int64_t starts[kWidth];
  Floats sums[kHeight][kWidth];
  PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
    // Past the end, the last vector is computed again.
    const int64_t v = HWY_MIN(vector + j, args.run_count * kVectorsInRun - 1);
    starts[j] = args.starts[v / kVectorsInRun] + v % kVectorsInRun * kLanes;
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) sums[i][j] = splat(0);
  }

  for (int64_t k = 0; k < args.depth; ++k) {
    const float* pixels = args.planes + args.offsets[k];
    Floats weights[kHeight];
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      weights[i] = load_splat(args.weights + k * args.weight_pitch + output + i);
    }
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
      const Floats x = in_register(load(pixels + starts[j]));
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) sums[i][j] =
          mul_add(x, weights[i], sums[i][j]);
    }
  }

  float* out = args.out + output * args.out_pitch;
  const int64_t pitch = args.out_pitch;
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) store(sums[i][j], out + i * pitch + starts[j]);
  }
}

template <int kHeight>
void few_outputs(const PlanarArgs& args) {
  for (int64_t vector = 0; vector < args.run_count * kVectorsInRun; vector += kWide) {
    tile<kHeight, kWide>(args, 0, vector);
  }
}

}  // namespace

void planar(const PlanarArgs& args) {
  if (args.outputs == 1) return few_outputs<1>(args);
  if (args.outputs == 2) return few_outputs<2>(args);
  if (args.outputs == 3) return few_outputs<3>(args);
  for (int64_t vector = 0; vector < args.run_count * kVectorsInRun; vector += kNarrow) {
    for (int64_t output = 0, tiles = (args.outputs + 5) / 6; tiles > 0; --tiles) {
      const int64_t height = (args.outputs - output + tiles - 1) / tiles;
      if (height == 6) tile<6, kNarrow>(args, output, vector);
      if (height == 5) tile<5, kNarrow>(args, output, vector);
      if (height == 4) tile<4, kNarrow>(args, output, vector);
      if (height == 3) tile<3, kNarrow>(args, output, vector);
      output += height;
    }
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
