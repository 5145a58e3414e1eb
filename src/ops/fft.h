#pragma once

// There is no complex type. A last axis of 2 holds the real and the imaginary part, and one of 1
// holds a real number.

#include "ir/graph.h"

namespace pippin {

/// The discrete Fourier transform of each row of [rows, points, parts]. A real signal's spectrum is
/// symmetric, so it has only its first `length / 2 + 1` points. On the way back, the imaginary
/// parts that symmetry would make zero don't count.
struct Fft {
  static constexpr std::string_view kName = "fft";
  static constexpr Arity kArity{1};
  static constexpr int64_t kMaxLength = int64_t{1} << 26;

  enum class Kind : uint8_t { forward, inverse, from_real, to_real };
  static constexpr std::array<std::string_view, 4> kKinds = {"forward", "inverse", "from_real",
                                                             "to_real"};
  /// What the sums are divided by.
  enum class Divisor : uint8_t { one, root_of_length, length };
  static constexpr std::array<std::string_view, 3> kDivisors = {"one", "root_of_length", "length"};

  Kind kind = Kind::forward;
  Dim length;
  Divisor divisor = Divisor::one;

  bool is_inverse() const { return kind == Kind::inverse || kind == Kind::to_real; }
  Dim points_in() const { return kind == Kind::to_real ? floor_div(length, 2) + 1 : length; }
  Dim points_out() const { return kind == Kind::from_real ? floor_div(length, 2) + 1 : length; }

  Attributes attributes() {
    return {{"kind", Choice(&kind, kKinds)},
            {"length", &length},
            {"divisor", Choice(&divisor, kDivisors)}};
  }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// Along any axis but the last, which is first cut or extended with zeros to the points that `op`
/// takes. A real operand may stand for a complex one.
Value fft(Value x, int64_t axis, const Fft& op);

}  // namespace pippin
