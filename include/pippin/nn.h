#pragma once

// Layers as functions of traced arrays, with the layouts of `torch.nn.functional`. Each computes
// f16 and bf16 in f32, and rounds once.

#include <optional>
#include <string_view>
#include <vector>

#include "pippin/array.h"

namespace pippin {

/// NumPy's `einsum`. The operands are contracted from left to right.
PIPPIN_API Array einsum(std::string_view equation, const std::vector<Array>& operands);
/// As `addmm`, with `einsum` for the product.
PIPPIN_API Array add_einsum(const Array& input, std::string_view equation,
                            const std::vector<Array>& operands, const Array& beta = 1,
                            const Array& alpha = 1);

}  // namespace pippin

namespace pippin::nn {

PIPPIN_API Array relu(const Array& x);
PIPPIN_API Array silu(const Array& x);
PIPPIN_API Array gelu(const Array& x);
/// GELU's approximation by tanh.
PIPPIN_API Array gelu_tanh(const Array& x);
PIPPIN_API Array softmax(const Array& x, int64_t axis);

/// x · weightᵀ + bias, for a weight of [outputs, inputs].
PIPPIN_API Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias = {});

/// The rows of `weight` at `indices`. One that is negative or out of range is an error.
PIPPIN_API Array embedding(const Array& indices, const Array& weight);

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

// These three take x [batch, channels, ...], and a weight and a bias for each channel.

/// With statistics that are given, as in inference.
PIPPIN_API Array batch_norm(const Array& x, const Array& running_mean, const Array& running_var,
                            const NormOptions& options = {});
PIPPIN_API Array group_norm(const Array& x, int64_t num_groups, const NormOptions& options = {});
PIPPIN_API Array instance_norm(const Array& x, const NormOptions& options = {});

struct RunningStatistics {
  Array mean;
  Array var;
};

/// With the batch's own statistics, towards which `running` moves by `momentum`, unless it is null.
PIPPIN_API Array batch_norm_training(const Array& x, RunningStatistics* running,
                                     const NormOptions& options = {}, const Array& momentum = 0.1);

struct Dropout {
  Array p;  ///< A number: the chance that an element becomes zero. The rest grow to make up for it.
  /// Whole numbers, such as a step's and a layer's. They alone decide which elements are dropped,
  /// on any device. Without any, each run differs.
  std::vector<Array> seed{};
};

/// Elements that differ only along `shared_axes` are dropped together.
PIPPIN_API Array dropout(const Array& x, const Dropout& options,
                         const std::vector<int64_t>& shared_axes = {});

/// Rounds to (code - zero_point) · scale, for a whole code in the range. Both broadcast to `x`. The
/// gradient goes straight through to `x` where it is in range, and to neither of those.
PIPPIN_API Array fake_quantize(const Array& x, const Array& scale, const Array& zero_point,
                               int64_t quant_min, int64_t quant_max);

struct AttentionOptions {
  /// Bools that are true where a key is attended to, or floats to add to the scores.
  std::optional<Array> mask{};
  /// Query i attends only to keys 0 to i.
  bool is_causal = false;
  /// By default, one over the root of the queries' size.
  std::optional<Array> scale{};
  /// Each head of the keys and values serves several consecutive heads of the queries.
  bool grouped = false;
  std::optional<Dropout> dropout{};  ///< Of the attention weights.
};

/// For query [..., queries, d], key [..., keys, d] and value [..., keys, e]. A query that may
/// attend to no key gives NaN.
PIPPIN_API Array scaled_dot_product_attention(const Array& query, const Array& key,
                                              const Array& value,
                                              const AttentionOptions& options = {});

/// x · weightᵀ + bias, as in `linear`.
struct Projection {
  Array weight;
  std::optional<Array> bias{};
};

/// If the keys and the values are projected to fewer heads than the queries, each of theirs serves
/// several consecutive heads.
struct MultiHeadWeights {
  Projection query;
  Projection key;
  Projection value;
  Projection output;
  /// One more key and its value, which follow the projected ones.
  std::optional<Array> bias_k{};
  std::optional<Array> bias_v{};
};

/// A mask has bools that are true where a key is *not* attended to, or floats to add to the scores.
struct MultiHeadOptions {
  std::optional<Array> key_padding_mask{};  ///< [batch, keys]
  std::optional<Array> attn_mask{};         ///< [queries, keys] or [batch · heads, queries, keys]
  bool is_causal = false;                   ///< Makes a causal `attn_mask`, if there is none.
  bool add_zero_attn = false;               ///< Appends a key and a value of zeros.
  bool need_weights = false;
  bool average_attn_weights = true;  ///< Over the heads.
  std::optional<Dropout> dropout{};  ///< Of the attention weights.
};

struct Attended {
  Array output;
  std::optional<Array> weights;  ///< [batch, heads unless averaged, queries, keys]
};

/// PyTorch's `multi_head_attention_forward`, for [positions, batch, features], with or without the
/// batch.
PIPPIN_API Attended multi_head_attention(const Array& query, const Array& key, const Array& value,
                                         int64_t num_heads, const MultiHeadWeights& weights,
                                         const MultiHeadOptions& options = {});

// Recurrent layers take x [steps, batch, features], with or without its batch.

/// One direction of one layer, with the gates in PyTorch's order.
struct CellWeights {
  Array weight_ih;  ///< [gates · units, features]
  Array weight_hh;  ///< [gates · units, units]
  std::optional<Array> bias_ih{};
  std::optional<Array> bias_hh{};
  /// [3 · units]: how an LSTM's input, forget and output gates see its cell.
  std::optional<Array> peepholes{};
};

struct RecurrentOptions {
  /// h, and for an LSTM c, each [cells, batch, units]. By default, zeros.
  std::vector<Array> state{};
  /// Each layer has two cells, of which the second runs backwards.
  bool bidirectional = false;
  bool batch_first = false;  ///< For the input and the output, but not the state.
};

struct Recurrence {
  Array output;  ///< [steps, batch, directions · units]
  std::vector<Array> state;
};

/// `cells` go from the first layer to the last.
PIPPIN_API Recurrence rnn_tanh(const Array& x, const std::vector<CellWeights>& cells,
                               const RecurrentOptions& options = {});
PIPPIN_API Recurrence rnn_relu(const Array& x, const std::vector<CellWeights>& cells,
                               const RecurrentOptions& options = {});
PIPPIN_API Recurrence gru(const Array& x, const std::vector<CellWeights>& cells,
                          const RecurrentOptions& options = {});
PIPPIN_API Recurrence lstm(const Array& x, const std::vector<CellWeights>& cells,
                           const RecurrentOptions& options = {});

// Convolution and pooling take x [batch, channels, spatial axes...], with or without its batch.

/// One number for each spatial axis, or one for them all.
using PerAxis = std::vector<int64_t>;

struct ConvOptions {
  PerAxis stride{1};
  PerAxis padding{0};
  PerAxis dilation{1};
  int64_t groups = 1;
  /// In place of `padding`: pads such that the sizes stay, with any odd element at the end.
  bool same = false;
  /// If given, `padding` is only at the start of each axis, and this at the end.
  PerAxis padding_after{};
};

/// For a weight of [outputs, channels / groups, window...]. One in another layout can be given as
/// a view, by `permute_dims` or `flip`, at no cost.
PIPPIN_API Array conv1d(const Array& x, const Array& weight, const std::optional<Array>& bias = {},
                        const ConvOptions& options = {});
PIPPIN_API Array conv2d(const Array& x, const Array& weight, const std::optional<Array>& bias = {},
                        const ConvOptions& options = {});
PIPPIN_API Array conv3d(const Array& x, const Array& weight, const std::optional<Array>& bias = {},
                        const ConvOptions& options = {});

struct ConvTransposeOptions {
  PerAxis stride{1};
  PerAxis padding{0};
  PerAxis output_padding{0};
  int64_t groups = 1;
  PerAxis dilation{1};
};

/// For a weight of [channels, outputs / groups, window...].
PIPPIN_API Array conv_transpose1d(const Array& x, const Array& weight,
                                  const std::optional<Array>& bias = {},
                                  const ConvTransposeOptions& options = {});
PIPPIN_API Array conv_transpose2d(const Array& x, const Array& weight,
                                  const std::optional<Array>& bias = {},
                                  const ConvTransposeOptions& options = {});
PIPPIN_API Array conv_transpose3d(const Array& x, const Array& weight,
                                  const std::optional<Array>& bias = {},
                                  const ConvTransposeOptions& options = {});

struct PoolOptions {
  PerAxis kernel_size;
  PerAxis stride{};  ///< By default, `kernel_size`.
  PerAxis padding{0};
  bool ceil_mode = false;
};

PIPPIN_API Array max_pool1d(const Array& x, const PoolOptions& options,
                            const PerAxis& dilation = {1});
PIPPIN_API Array max_pool2d(const Array& x, const PoolOptions& options,
                            const PerAxis& dilation = {1});
PIPPIN_API Array max_pool3d(const Array& x, const PoolOptions& options,
                            const PerAxis& dilation = {1});

struct Peaks {
  Array values;
  Array indices;  ///< Each value's place among its channel's pixels, in row-major order.
};

PIPPIN_API Peaks max_pool1d_with_indices(const Array& x, const PoolOptions& options,
                                         const PerAxis& dilation = {1});
PIPPIN_API Peaks max_pool2d_with_indices(const Array& x, const PoolOptions& options,
                                         const PerAxis& dilation = {1});
PIPPIN_API Peaks max_pool3d_with_indices(const Array& x, const PoolOptions& options,
                                         const PerAxis& dilation = {1});
/// Puts the values back, among zeros. `output_size` has the spatial sizes, after any others, and by
/// default they are the least that pool to the values'. An index out of range is an error.
PIPPIN_API Array max_unpool1d(const Peaks& peaks, const PoolOptions& options,
                              const std::vector<Array>& output_size = {});
PIPPIN_API Array max_unpool2d(const Peaks& peaks, const PoolOptions& options,
                              const std::vector<Array>& output_size = {});
PIPPIN_API Array max_unpool3d(const Peaks& peaks, const PoolOptions& options,
                              const std::vector<Array>& output_size = {});

PIPPIN_API Array avg_pool1d(const Array& x, const PoolOptions& options,
                            bool count_include_pad = true);
PIPPIN_API Array avg_pool2d(const Array& x, const PoolOptions& options,
                            bool count_include_pad = true);
PIPPIN_API Array avg_pool3d(const Array& x, const PoolOptions& options,
                            bool count_include_pad = true);
/// The p-th root of the sum of xᵖ over each window, for p = `norm_type`.
PIPPIN_API Array lp_pool1d(const Array& x, double norm_type, const PoolOptions& options);
PIPPIN_API Array lp_pool2d(const Array& x, double norm_type, const PoolOptions& options);
PIPPIN_API Array lp_pool3d(const Array& x, double norm_type, const PoolOptions& options);

// Padding, resizing and warping.

enum class PadMode : uint8_t { constant, reflect, replicate, circular };

/// `amounts` has one before and one after each of the last axes, starting from the very last. A
/// negative one crops.
PIPPIN_API Array pad(const Array& x, const std::vector<Array>& amounts,
                     PadMode mode = PadMode::constant, const Array& value = 0);

/// `nearest` reads the pixel under a sample's first corner, and `nearest_exact` the one under its
/// centre. The others work along any number of axes.
enum class InterpolateMode : uint8_t { nearest, nearest_exact, linear, cubic };

struct InterpolateOptions {
  /// One of these two is given, with an entry for each spatial axis or one for them all.
  std::vector<Array> size{};
  std::vector<double> scale_factor{};
  InterpolateMode mode = InterpolateMode::nearest;
  bool align_corners = false;
  /// The scale factor decides only the size, and the samples are spaced by that.
  bool recompute_scale_factor = false;
  bool antialias = false;
};

/// Resizes the spatial axes of x [batch, channels, spatial axes...].
PIPPIN_API Array interpolate(const Array& x, const InterpolateOptions& options);

enum class GridSampleMode : uint8_t { nearest, bilinear, bicubic };
enum class GridPadding : uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  GridSampleMode mode = GridSampleMode::bilinear;
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;
};

/// Reads x [batch, channels, spatial axes...] at grid [batch, points' axes..., coordinates]. The
/// image spans -1 to 1, and the first coordinate is along its last axis.
PIPPIN_API Array grid_sample(const Array& x, const Array& grid,
                             const GridSampleOptions& options = {});
/// The grid that gives a result of `size`, under the matrices `theta` [batch, n, n + 1].
PIPPIN_API Array affine_grid(const Array& theta, const std::vector<Array>& size,
                             bool align_corners = false);

}  // namespace pippin::nn
