#pragma once

// The types of traced arrays, and the way between arrays and the values that hold them.

#include <vector>

#include "api/trace.h"

namespace pippin {

/// The type in which arrays meet. Numbers count only by their kind: bool, integer or float.
DType promoted(const std::vector<Array>& operands);

/// `dtype` if it is a float, and otherwise f32.
inline DType floating(DType dtype) { return is_float(dtype) ? dtype : DType::f32; }

/// The elements of `x` as `dtype`, held in `widened(dtype)`. Throws for a whole number that an
/// integer type cannot hold.
Value value_as(const Array& x, DType dtype);

/// An array of a value that `dtype` holds exactly.
inline Array exact(Value value, DType dtype) { return Trace::current().array(value, dtype); }
/// An array of a value that was computed in `widened(dtype)`.
Array rounded(Value value, DType dtype);

inline Array record(std::string_view name, const std::vector<Array>& operands,
                    const std::function<Array()>& build) {
  return Trace::current().record(name, operands, build);
}

/// Requires a shape of the argument called `name`, and returns it with exactly those formulas.
Value shaped(std::string_view name, Value x, const Shape& shape);

/// Those that are given.
std::vector<Array> present(std::initializer_list<std::optional<Array>> operands);

/// The axes of `x` that are meant.
std::vector<int64_t> listed(const AxisSet& axes, const Array& x);

}  // namespace pippin
