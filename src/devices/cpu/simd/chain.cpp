#include "devices/cpu/chain.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// Enough vectors to pay for choosing each op. With twice as many, the bursts of prefetches stall.
constexpr int kVectors = 8;
static_assert(kChainColumns % (kVectors * kLanes) == 0);

/// A link, bound to one row.
struct Bound {
  float* data;
  int32_t column_mask;  // All ones if the address moves along the row.
  Link::Code code;
  bool repeats;
};

/// Runs over `kCount` whole vectors or, if that is 1, over the first `lanes` of one.
template <int kCount>
HWY_INLINE void run_links(const Bound* first, const Bound* end, int64_t column, int64_t lanes) {
  Floats a[kCount];
  PIPPIN_UNROLL for (Floats& vector : a) vector = splat(0);

  for (const Bound* link = first; link != end; ++link) {
    float* data = link->data + (column & link->column_mask);
    const auto each = [&](auto body) __attribute__((always_inline)) {
      PIPPIN_UNROLL for (int i = 0; i < kCount; ++i) body(a[i], data + i * kLanes);
    };
    const auto apply = [&](auto function) __attribute__((always_inline)) {
      if (link->repeats) {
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
      default: __builtin_unreachable();
    }
  }
}

}  // namespace

void chain(const ChainArgs& given) {
  const ChainArgs args = given;
  Bound links[kMostLinks];
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t i = 0; i < args.count; ++i) {
      const auto& [code, slot, is_local] = args.links[i];
      auto* data = reinterpret_cast<float*>(args.bases[slot.base] + slot.offset);
      links[i] = {is_local ? data : data + row * slot.pitch, is_local || slot.step == 0 ? 0 : -1,
                  code, slot.step == 0};
    }
    int64_t column = 0;
    for (; column + kVectors * kLanes <= args.columns; column += kVectors * kLanes) {
      run_links<kVectors>(links, links + args.count, column, kLanes);
    }
    for (; column < args.columns; column += kLanes) {
      run_links<1>(links, links + args.count, column, args.columns - column);
    }
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
