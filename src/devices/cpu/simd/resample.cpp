#include "devices/cpu/simd/resample.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// With `kTaps` of 0, for any number. There is no FMA, so a vector and a float get the same bits.
template <int kTaps>
void resample_rows(ResampleArgs args) {
  const int64_t taps = kTaps > 0 ? kTaps : args.taps;
  for (; args.rows > 0; --args.rows) {
    const auto sum = [&](const auto& term) {
      auto total = term(args.in + args.offsets[0], args.weights[0]);
      for (int64_t t = 1; t < taps; ++t)
        total = total + term(args.in + args.offsets[t], args.weights[t]);
      return total;
    };
    int64_t c = 0;
    for (; c + kLanes <= args.columns; c += kLanes) {
      store(sum([&](const float* row, float weight) { return load(row + c) * splat(weight); }),
            args.out + c);
    }
    for (; c < args.columns; ++c) {
      asm("");  // Keeps this short loop from being vectorised.
      args.out[c] = sum([&](const float* row, float weight) {
        float element = 0;
        copy_bytes(&element, row + c, sizeof(element));
        return element * weight;
      });
    }
    args.out += args.out_pitch;
    args.offsets += taps;
    args.weights += taps;
  }
}

}  // namespace

void resample(const ResampleArgs& args) {
  (args.taps == 2 ? resample_rows<2> : args.taps == 4 ? resample_rows<4> : resample_rows<0>)(args);
}

}  // namespace pippin::cpu::PIPPIN_ISA
