#pragma once

// Ops that depend on the order of the elements along an axis.

#include "ops/reductions.h"

namespace pippin {

enum class Order : uint8_t { ascending, descending };

/// The positions, as i64, of the first `count` elements of each line along `axis`, were it sorted.
/// Equal elements keep their order, and NaN is the greatest. It is also top-k and argmax and, on
/// bools, it finds the true ones.
struct ArgSort {
  static constexpr std::string_view kName = "argsort";
  static constexpr Arity kArity{1};
  static constexpr std::array<std::string_view, 2> kOrders = {"ascending", "descending"};

  int axis = 0;
  Order order = Order::ascending;
  Dim count;

  Attributes attributes() {
    return {{"axis", &axis}, {"order", Choice(&order, kOrders)}, {"count", &count}};
  }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// Each element becomes the sum of those up to it along `axis`, itself included.
struct CumSum {
  static constexpr std::string_view kName = "cumsum";
  static constexpr Arity kArity{1};

  int axis = 0;

  Attributes attributes() { return {{"axis", &axis}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

Value argsort(Value x, int64_t axis, Order order, const Dim& count);
/// As in NumPy, these two give the first of equal elements, and a NaN wins.
Value argmax(Value x, int64_t axis, KeepDims keep);
Value argmin(Value x, int64_t axis, KeepDims keep);

/// How many of the bools are true, as an i64 of rank 0.
Value count_true(Value mask);
/// NumPy's `argwhere`, [count, rank], given how many of the bools are true.
Value argwhere(Value mask, const Dim& count);

struct Summing {
  bool exclusive = false;  ///< An element is left out of its own sum.
  bool reverse = false;    ///< From the end of the axis.
};
Value cumsum(Value x, int64_t axis, Summing how = {});

}  // namespace pippin
