#pragma once

// The integers of 2 and 4 bits, and the floats of 8 bits or fewer. No op computes in them, so the
// graph holds their values in i8, u8 or f32, and a cast to one is arithmetic that rounds.

#include "import/onnx/tensor.h"
#include "ir/graph.h"

namespace pippin::importer::onnx {

struct SmallType {
  /// Which codes of a float are not numbers.
  enum class Specials : uint8_t {
    none,
    ieee,           ///< The highest exponent is for infinities and NaNs.
    highest,        ///< The highest magnitude is NaN.
    negative_zero,  ///< NaN takes its place.
  };

  std::string_view name;  ///< That of its `ElementType`.
  DType held_in;
  int bits;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::none;

  double decoded(int code) const;
  double lowest() const;
  double highest() const;
};

/// An element type as a model declares it.
struct DataType {
  DataType(DType dtype = DType::f32, const SmallType* small = nullptr)
      : dtype(dtype), small(small) {}
  /// Throws for strings and complex numbers.
  explicit DataType(const ElementType& type);

  std::string_view name() const { return small ? small->name : name_of(dtype); }
  friend bool operator==(const DataType&, const DataType&) = default;

  DType dtype;
  const SmallType* small;
};

/// A constant of any type. One of a small type stays packed, behind a `Dequantize`.
Value constant_of(Graph& graph, const TensorProto& tensor, ModelFile& file);
Value constant_of(Graph& graph, const SparseTensorProto& tensor, ModelFile& file);

struct Rounding {
  /// Whether a float that is out of range becomes the nearest one, rather than infinity or NaN.
  bool saturates = true;
  /// For f8e8m0, which has only powers of two: the multiple of one that first goes to the next.
  double threshold = 1;
};

/// ONNX's `Cast`. Floats round to nearest, with ties to even, and integers wrap.
Value cast_to_small(Value x, const SmallType& type, Rounding rounding);

}  // namespace pippin::importer::onnx
