#pragma once

// Values that come from no other value.

#include "ir/graph.h"

namespace pippin {

/// An integer tensor whose elements are formulas, such as the shape of another value.
struct Dims {
  static constexpr std::string_view kName = "dims";
  static constexpr Arity kArity{0};

  DType dtype = DType::i64;
  Extents shape;
  std::vector<Dim> values;

  Attributes attributes() { return {{"dtype", &dtype}, {"shape", &shape}, {"values", &values}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// 0, 1, ..., size - 1, as i64.
struct Iota {
  static constexpr std::string_view kName = "iota";
  static constexpr Arity kArity{0};

  Dim size;

  Attributes attributes() { return {{"size", &size}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// A constant of rank 0.
Value scalar(Graph& graph, DType dtype, double value);
inline Value scalar_like(Value like, double value) {
  return scalar(like.graph(), like.dtype(), value);
}
/// One size, as a value of rank 0.
Value dim_value(Graph& graph, const Dim& dim, DType dtype = DType::i64);
/// A list of sizes, as a value of rank 1.
Value dims_value(Graph& graph, const std::vector<Dim>& dims, DType dtype = DType::i64);
Value iota(Graph& graph, const Dim& size);

/// The number in a constant that has one element, whatever its rank.
std::optional<double> scalar_of(Value value);

}  // namespace pippin
