#include "devices/cpu/simd/bytes.h"
#include "devices/cpu/simd/dot.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

// Enough vectors to pay for choosing each step.
constexpr int kRows = kLanes == 16 ? 4 : 2;
constexpr int kVectors = 4;

template <int kHeight, int kWidth>
class Tile {
 public:
  HWY_INLINE Tile(int64_t row, int64_t column) : row_(row), column_(column) {}

  HWY_INLINE void run(const RequantizeArgs& args) {
    with<int32_t>(args.sums, [](Floats& x, const int32_t* sum) { x = load(sum); });
    for (int64_t i = 0; i < args.step_count; ++i) take(args.steps[i]);
    const auto put = [](Floats x, auto* to) { store(x, to); };
    if (args.out_dtype == DType::f32) return with<float>(args.out, put);
    if (args.out_dtype == DType::i8) return with<Byte<int8_t>>(args.out, put);
    with<Byte<uint8_t>>(args.out, put);
  }

 private:
  using Step = RequantizeArgs::Step;

  HWY_INLINE void take(const Step& step) {
    switch (step.code) {
      using enum Step::Code;
      case add: return apply(step, [](Floats x, Floats y) { return x + y; });
      case sub: return apply(step, [](Floats x, Floats y) { return x - y; });
      case mul: return apply(step, [](Floats x, Floats y) { return x * y; });
      case div: return apply(step, [](Floats x, Floats y) { return x / y; });
      case min: return apply(step, [](Floats x, Floats y) { return minimum(x, y); });
      case max: return apply(step, [](Floats x, Floats y) { return maximum(x, y); });
      case round: return map([](Floats x) { return hn::Round(x); });
      case through_i8: return through<int8_t>();
      case through_u8: return through<uint8_t>();
      case add_i8: return add_bytes<int8_t>(step);
      case add_u8: return add_bytes<uint8_t>(step);
      default: __builtin_unreachable();
    }
  }

  template <class T>
  HWY_INLINE void through() {
    map([](Floats x) { return hn::ConvertTo(kF32, saturated<T>(x)); });
  }

  template <class T>
  HWY_INLINE void add_bytes(const Step& step) {
    const Floats zero_point = load_splat(step.zero_point);
    const Floats scale = load_splat(step.scale);
    with<Byte<T>>(step.operand,
                  [&](Floats& x, const Byte<T>* at) { x = x + (load(at) - zero_point) * scale; });
  }

  HWY_INLINE void apply(const Step& step, auto function) {
    if (step.operand.step == 0) {
      const Floats y = load_splat(static_cast<const float*>(step.operand.data));
      return map([&](Floats x) { return function(x, y); });
    }
    with<float>(step.operand, [&](Floats& x, const float* at) { x = function(x, load(at)); });
  }

  HWY_INLINE void map(auto function) {
    PIPPIN_UNROLL for (auto& line : values_) {
      PIPPIN_UNROLL for (Floats& x : line) x = function(x);
    }
  }

  /// Calls `visit(vector, address)` for each vector of the tile and its place in `block`.
  template <class T>
  HWY_INLINE void with(const Block block, auto visit) {
    T* line = row_of<T>(block, row_) + column_;
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i, line += block.pitch) {
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) visit(values_[i][j], line + j * kLanes);
    }
  }

  int64_t row_;
  int64_t column_;
  Floats values_[kHeight][kWidth];
};

template <int kHeight>
HWY_INLINE void band(const RequantizeArgs& args, int64_t row) {
  int64_t column = 0;
  for (; column + kVectors * kLanes <= args.columns; column += kVectors * kLanes)
    Tile<kHeight, kVectors>(row, column).run(args);
  for (; column < args.columns; column += kLanes) Tile<kHeight, 1>(row, column).run(args);
}

}  // namespace

HWY_FLATTEN void requantize(const RequantizeArgs& given) {
  const RequantizeArgs args = given;
  int64_t row = 0;
  for (; row + kRows <= args.rows; row += kRows) band<kRows>(args, row);
  for (; row < args.rows; ++row) band<1>(args, row);
}

}  // namespace pippin::cpu::PIPPIN_ISA
