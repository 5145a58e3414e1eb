#pragma once

// Ops that only change how elements are indexed. Builders count negative axes from the end.

#include "ir/graph.h"

namespace pippin {

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  static constexpr Arity kArity{1};

  Shape shape;

  Attributes attributes() { return {{"shape", &shape}}; }
  Type infer(const Typing& in) const;
  std::optional<Layout> view(const Layout& from, const Extents& to, const Bindings&) const;
};

/// Axis `i` of the result is axis `order[i]` of the operand.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  static constexpr Arity kArity{1};

  Axes order;

  Attributes attributes() { return {{"order", &order}}; }
  Type infer(const Typing& in) const;
  Layout view(const Layout& from, const Extents& to, const Bindings&) const;
};

struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  static constexpr Arity kArity{1};

  Shape shape;

  Attributes attributes() { return {{"shape", &shape}}; }
  Type infer(const Typing& in) const;
  Layout view(const Layout& from, const Extents& to, const Bindings&) const;
};

/// `size` elements along one axis, from `start` in steps of `step`, all of them in range.
struct Slice {
  static constexpr std::string_view kName = "slice";
  static constexpr Arity kArity{1};

  int axis = 0;
  Dim start;
  Dim size;
  int64_t step = 1;

  Attributes attributes() {
    return {{"axis", &axis}, {"start", &start}, {"size", &size}, {"step", &step}};
  }
  Type infer(const Typing& in) const;
  Layout view(const Layout& from, const Extents& to, const Bindings& bindings) const;
};

/// Sliding windows: `axis` comes to count the windows, and a new last axis runs within each.
struct Windows {
  static constexpr std::string_view kName = "windows";
  static constexpr Arity kArity{1};

  int axis = 0;
  int64_t size = 1;
  int64_t step = 1;
  int64_t dilation = 1;

  Attributes attributes() {
    return {{"axis", &axis}, {"size", &size}, {"step", &step}, {"dilation", &dilation}};
  }
  Type infer(const Typing& in) const;
  Layout view(const Layout& from, const Extents& to, const Bindings&) const;
};

/// One size may be the constant -1, which stands for whatever makes the element counts agree.
Value reshape(Value x, Shape shape);
Value transpose(Value x, const std::vector<int64_t>& order);
/// Swaps the last two axes.
Value transpose(Value x);
Value broadcast_to(Value x, const Shape& shape);
/// Inserts axes of size 1. `axes` are positions in the result.
Value unsqueeze(Value x, const std::vector<int64_t>& axes);
/// Removes axes, which must have size 1.
Value squeeze(Value x, const std::vector<int64_t>& axes);

/// `size` elements from `start`, which must all be in range.
Value narrow(Value x, int64_t axis, const Dim& start, const Dim& size);
/// Python's `x[begin:end:step]` along one axis: bounds count from the end if negative, and are
/// clamped.
Value slice(Value x, int64_t axis, const std::optional<Dim>& begin, const std::optional<Dim>& end,
            int64_t step = 1);
/// Consecutive parts, whose sizes must add up to the axis's.
std::vector<Value> split(Value x, int64_t axis, const std::vector<Dim>& sizes);

/// Checks a list of `x`'s axes, and returns them counted from the start, in increasing order.
Axes sorted_axes(Value x, const std::vector<int64_t>& axes);

}  // namespace pippin
