#pragma once

// Integer arithmetic on sizes. Whatever comes from a file goes through the checked forms.

#include <cstdint>

#include "base/error.h"

namespace pippin {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  check(!__builtin_add_overflow(a, b, &sum), "a size is too large: {} + {} overflows", a, b);
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  check(!__builtin_mul_overflow(a, b, &product), "a size is too large: {} * {} overflows", a, b);
  return product;
}

/// For `a >= 0` and `b > 0`.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// The half-open range [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
};

/// Part `index` of [0, total), cut into `parts` whose sizes differ by at most one.
constexpr Range even_part(int64_t total, int64_t parts, int64_t index) {
  const auto start = [&](int64_t i) {
    return i * (total / parts) + (i < total % parts ? i : total % parts);
  };
  return {start(index), start(index + 1)};
}

}  // namespace pippin
