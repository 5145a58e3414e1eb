#pragma once

// Non-maximum suppression: of the boxes that a detector puts around one object, the best stays.

#include <algorithm>

#include "ir/graph.h"

namespace pippin {

/// One whose width or height is negative is empty, and overlaps nothing.
struct Box {
  /// From four f32 that lie `step` apart.
  static Box at(const void* data, int64_t step) {
    const auto get = [&](int64_t i) { return load_unaligned<float>(data, i * step); };
    return {get(0), get(1), get(2), get(3)};
  }

  float area() const { return (right - left) * (bottom - top); }

  /// Intersection over union. It is in f32 on every device, since it meets a threshold.
  float overlap(const Box& other) const {
    const float width = std::min(right, other.right) - std::max(left, other.left);
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    if (width <= 0 || height <= 0) return 0;
    return width * height / (area() + other.area() - width * height);
  }

  float left;
  float top;
  float right;
  float bottom;
};

/// Takes boxes from the highest score down, and passes over each that overlaps a taken box of its
/// class by more than a threshold. A box whose score is NaN is never taken.
///
/// The operands are the corners f32[..., n, 4], the scores f32[..., n], the classes i64[..., n] and
/// the threshold f32[]. The result is the first `count` positions, i64[..., count], padded with -1.
struct Suppress {
  static constexpr std::string_view kName = "suppress";
  static constexpr Arity kArity{4};

  Dim count;

  Attributes attributes() { return {{"count", &count}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

struct Suppression {
  Value iou_threshold;     ///< One number.
  Value score_threshold;   ///< The lowest score that counts. It broadcasts to [..., n], or is null.
  bool per_class = false;  ///< If so, a box suppresses only those of its own class.
  Dim count;
};

/// For boxes [..., n, 4] as centre x, centre y, width and height, and scores [..., n, classes]. A
/// box has the class and the score of its highest one. Returns what `Suppress` does.
Value non_maximum_suppression(Value boxes, Value scores, const Suppression& how);

/// The rows of [..., n, columns] at the `positions` that were chosen, with zeros for the padding.
Value chosen_rows(Value rows, Value positions);

}  // namespace pippin
