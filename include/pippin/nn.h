#pragma once

// Layers as functions of traced arrays, with the layouts of `torch.nn.functional`. Each computes
// f16 and bf16 in f32, and rounds once.

#include <optional>

#include "pippin/array.h"

namespace pippin::nn {

PIPPIN_API Array relu(const Array& x);
PIPPIN_API Array silu(const Array& x);
PIPPIN_API Array gelu(const Array& x);
/// GELU's approximation by tanh.
PIPPIN_API Array gelu_tanh(const Array& x);
PIPPIN_API Array softmax(const Array& x, int64_t axis);

/// x · weightᵀ + bias, for a weight of [outputs, inputs].
PIPPIN_API Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias = {});

struct NormOptions {
  std::optional<Array> weight{};
  std::optional<Array> bias{};
  double epsilon = 1e-5;
};

/// Both normalise over the last axes of `x`, whose sizes must be `shape`.
PIPPIN_API Array rms_norm(const Array& x, const std::vector<Array>& shape,
                          const NormOptions& options = {});
PIPPIN_API Array layer_norm(const Array& x, const std::vector<Array>& shape,
                            const NormOptions& options = {});

struct AttentionOptions {
  /// Bools that are true where a key is attended to, or floats to add to the scores.
  std::optional<Array> mask{};
  /// Query i attends only to keys 0 to i.
  bool is_causal = false;
  /// By default, one over the root of the queries' size.
  std::optional<Array> scale{};
  /// Each head of the keys and values serves several consecutive heads of the queries.
  bool grouped = false;
};

/// For query [..., queries, d], key [..., keys, d] and value [..., keys, e]. A query that may
/// attend to no key gives NaN.
PIPPIN_API Array scaled_dot_product_attention(const Array& query, const Array& key,
                                              const Array& value,
                                              const AttentionOptions& options = {});

}  // namespace pippin::nn
