#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// The compiler vectorises this, once for each way that the operands can repeat.
template <class T, int kRepeats = 0>
void select(const LoopArgs& given) {
  const LoopArgs args = given;
  if constexpr (kRepeats < 7) {
    const int repeats = (args.in[0].step == 0 ? 1 : 0) + (args.in[1].step == 0 ? 2 : 0) +
                        (args.in[2].step == 0 ? 4 : 0);
    if (repeats != kRepeats) return select<T, kRepeats + 1>(args);
  }
  using Unaligned [[gnu::aligned(1), gnu::may_alias]] = T;
  for (int64_t row = 0; row < args.rows; ++row) {
    const auto* condition = row_of<const uint8_t>(args.in[0], row);
    const Unaligned* yes = row_of<const T>(args.in[1], row);
    const Unaligned* no = row_of<const T>(args.in[2], row);
    Unaligned* out = row_of<T>(args.out, row);
    for (int64_t i = 0; i < args.columns; ++i) {
      const T a = yes[(kRepeats & 2) != 0 ? 0 : i];
      const T b = no[(kRepeats & 4) != 0 ? 0 : i];
      out[i] = condition[(kRepeats & 1) != 0 ? 0 : i] != 0 ? a : b;
    }
  }
}

}  // namespace

Loop select_loop(DType dtype) { return size_of(dtype) == 4 ? select<uint32_t> : nullptr; }

}  // namespace pippin::cpu::PIPPIN_ISA
