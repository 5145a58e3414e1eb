#pragma once

#include <memory>
#include <string>

#include "base/storage.h"
#include "ir/dim.h"

namespace pippin {

/// What is known of a value before a run: its element type, its rank and a formula for each size.
struct Type {
  DType dtype = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  friend bool operator==(const Type&, const Type&) = default;
};

inline std::string to_string(const Type& type) {
  return to_string(type.dtype) + to_string(type.shape);
}

/// The elements of a constant: a view, which need not be aligned, and what it points into.
struct Literal {
  std::shared_ptr<const Storage> storage;
  TensorView view;

  static Literal of(const Tensor& tensor) { return {Storage::hold(tensor), tensor.view()}; }
};

}  // namespace pippin

PIPPIN_FORMATTABLE(pippin::Type);
