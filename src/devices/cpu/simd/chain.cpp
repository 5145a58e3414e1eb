#include "devices/cpu/chain.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// Enough vectors to pay for choosing each op. With twice as many, the bursts of prefetches stall.
constexpr int kVectors = 8;
static_assert(kChainColumns % (kVectors * kLanes) == 0);

/// Runs over `kCount` whole vectors or, if that is 1, over the first `lanes` of one.
template <int kCount>
HWY_INLINE void run_links(const ChainArgs& args, int64_t row, int64_t column, int64_t lanes) {
  Floats a[kCount];
  PIPPIN_UNROLL for (Floats& vector : a) vector = splat(0);

  for (const Link* link = args.first; link != args.end; ++link) {
    const Slot& slot = link->operand;
    float* data = reinterpret_cast<float*>(args.bases[slot.base] + slot.offset) + row * slot.pitch +
                  column * slot.step;
    const auto each = [&](auto body) __attribute__((always_inline)) {
      PIPPIN_UNROLL for (int i = 0; i < kCount; ++i) body(a[i], data + i * kLanes);
    };
    const auto apply = [&](auto function) __attribute__((always_inline)) {
      if (slot.step == 0) {
        each([&, b = load_splat(data)](Floats& x, float*) { x = function(x, b); });
      } else {
        each([&](Floats& x, float* at) {
          x = function(x, lanes < kLanes ? load_first(lanes, at) : load(at));
        });
      }
    };

    switch (link->code) {
      using enum Link::Code;
      case load: apply([](Floats, Floats y) { return y; }); break;
      case add: apply([](Floats x, Floats y) { return x + y; }); break;
      case mul: apply([](Floats x, Floats y) { return x * y; }); break;
      case a_minus_b: apply([](Floats x, Floats y) { return x - y; }); break;
      case b_minus_a: apply([](Floats x, Floats y) { return y - x; }); break;
      case a_over_b: apply([](Floats x, Floats y) { return x / y; }); break;
      case b_over_a: apply([](Floats x, Floats y) { return y / x; }); break;
      case min: apply([](Floats x, Floats y) { return minimum(x, y); }); break;
      case max: apply([](Floats x, Floats y) { return maximum(x, y); }); break;
      case neg: each([](Floats& x, float*) { x = hn::Neg(x); }); break;
      case sqrt: each([](Floats& x, float*) { x = hn::Sqrt(x); }); break;
      case square: each([](Floats& x, float*) { x = x * x; }); break;
      case stream:  // Past the caches, if it is whole lines.
        if (kCount > 1 && reinterpret_cast<uintptr_t>(data) % (kMaxLanes * sizeof(float)) == 0) {
          each([](Floats& x, float* at) { hn::Stream(x, kF32, at); });
          break;
        }
        [[fallthrough]];
      case store:
        each([&](Floats& x, float* at) {
          lanes < kLanes ? store_first(lanes, x, at) : PIPPIN_ISA::store(x, at);
        });
        break;
      case prefetch:
        PIPPIN_UNROLL
        for (int64_t at = 0; at < kCount * kLanes; at += kMaxLanes)
          __builtin_prefetch(data + at, 0, 2);
        break;
    }
  }
}

}  // namespace

void chain(const ChainArgs& given) {
  const ChainArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    int64_t column = 0;
    for (; column + kVectors * kLanes <= args.columns; column += kVectors * kLanes) {
      run_links<kVectors>(args, row, column, kLanes);
    }
    for (; column < args.columns; column += kLanes) {
      run_links<1>(args, row, column, args.columns - column);
    }
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
