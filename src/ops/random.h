#pragma once

// Random numbers are a pure function of a key and of each element's index, so they are the same on
// any device and any number of threads. A key is a u64 of rank 0.

#include "ir/graph.h"

namespace pippin {

/// A key that is new in each run. It comes from the system, so a forked child has its own.
struct FreshKey {
  static constexpr std::string_view kName = "fresh_key";
  static constexpr Arity kArity{0};
  static constexpr OpFlags kFlags{.impure = true};

  Type infer(const Typing&) const { return {DType::u64, {}}; }
  void evaluate(const Evaluation& e) const;
};

/// Multiples of 2⁻²⁴ in [0, 1), as f32, from Philox 4 × 64 with 10 rounds. They are those of
/// NumPy's `Generator(Philox(key=key)).random(shape, float32)`.
struct Uniform {
  static constexpr std::string_view kName = "uniform";
  static constexpr Arity kArity{1};

  Shape shape;

  Attributes attributes() { return {{"shape", &shape}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  /// Writes some of the elements of a dense `result`.
  static void fill(uint64_t key, Range elements, void* result);
};

/// A constant for a seed, and otherwise a fresh key.
Value random_key(Graph& graph, std::optional<uint64_t> seed);

/// In [0, 1).
Value random_uniform(Value key, const Shape& shape);
/// With mean 0 and variance 1.
Value random_normal(Value key, const Shape& shape);
/// `count` draws, with replacement, from each row of f32 `weights`: i64[..., count].
Value random_categorical(Value key, Value weights, const Dim& count);

}  // namespace pippin
