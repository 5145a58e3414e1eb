#pragma once

#include "ir/graph.h"

namespace pippin {

/// The same bits, as elements of another type of the same size. It cannot make bools, most of whose
/// bit patterns are not valid.
struct Reinterpret {
  static constexpr std::string_view kName = "reinterpret";
  static constexpr Arity kArity{1};

  DType to = DType::f32;

  Attributes attributes() { return {{"to", &to}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// It is a cast, where that keeps the bits.
Value reinterpret(Value x, DType to);

}  // namespace pippin
