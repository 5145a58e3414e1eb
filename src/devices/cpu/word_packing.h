#pragma once

// Which arithmetic a product runs in, and its weights as words of narrow factors.
//
// Each run along the weights' last depth axis is filled up with zeros to whole words. Integers are
// stored less their zero points, and a last row holds the sum of each column, by which the product
// makes up for the zero point of its rows.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Whether the tile can run this integer product. The others are left to their decomposition.
bool fits_integer_tile(Value product);

/// Whether an integer product's weights and their zero points are constants.
bool has_constant_codes(Value product);

/// For products of floats.
Arithmetic float_arithmetic(const Machine& machine);
Arithmetic arithmetic_for(const Machine& machine, Value product);

/// Weights, to be packed for any arithmetic.
struct WordView {
  /// From the operands of a matmul or a conv. `zero_points` counts only for integers.
  static WordView of(Value product, Arithmetic arithmetic, const TensorView& weights,
                     TensorView zero_points);

  Packing packing() const;
  void pack_strip(const KernelSet& kernels, int64_t matrix, int64_t strip, std::byte* packed) const;

  /// Each task packs one strip.
  int64_t task_count() const {
    return packing().depth == 0 ? 0 : packing().matrices * packing().strips();
  }
  void pack(const KernelSet& kernels, Tasks& own, std::byte* packed) const;

  WeightView weights;
  Arithmetic arithmetic;
  TensorView zero_points{};  ///< In the shape of `weights.view`.
};

/// For a matmul or a conv whose weights are packed ahead of time.
PackPlan plan_product(const Machine& machine, Value product);

/// Adds a step that packs the product's weights in each run, and returns how and where it does.
std::pair<Packing, Address> bind_packing(const Binding& binding, Value product,
                                         Arithmetic arithmetic);

}  // namespace pippin::cpu
