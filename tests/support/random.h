#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <random>

#include "base/strides.h"

namespace pippin::test {

/// Seeded choices. The standard's distributions are avoided, since they differ between libraries.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  /// From 0 to `count - 1`.
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % count); }
  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }
  /// From -1 to 1.
  double real() { return static_cast<double>(bits() >> 11) * 0x1p-52 - 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  auto pick(const auto& choices) { return choices[below(std::ssize(choices))]; }

  Axes permutation(size_t rank) {
    Axes order = all_axes(rank);
    for (int i = 1; i < std::ssize(order); ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pippin::test
