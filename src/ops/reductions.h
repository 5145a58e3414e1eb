#pragma once

#include "ir/graph.h"
#include "ir/scalar.h"

namespace pippin {

enum class Reduction : uint8_t { sum, product, min, max };

/// Folds `axes` away, leaving each with size 1. Over no elements, it gives the identity.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  static constexpr Arity kArity{1};
  static constexpr std::array<std::string_view, 4> kKinds = {"sum", "product", "min", "max"};

  Reduction kind = Reduction::sum;
  Axes axes;

  Attributes attributes() { return {{"kind", Choice(&kind, kKinds)}, {"axes", &axes}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// The function that a reduction folds with.
constexpr Fn combiner(Reduction kind) {
  return std::array{Fn::add, Fn::mul, Fn::min, Fn::max}[static_cast<size_t>(kind)];
}

/// What a reduction starts from. A cast to an integer type turns an infinity into its limit.
constexpr double identity(Reduction kind) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return std::array{0.0, 1.0, kInfinity, -kInfinity}[static_cast<size_t>(kind)];
}

enum class KeepDims : bool { no, yes };

Value reduce(Reduction kind, Value x, const std::vector<int64_t>& axes, KeepDims keep);
Value mean(Value x, const std::vector<int64_t>& axes, KeepDims keep);

}  // namespace pippin
