#pragma once

// Losses of traced arrays, with the layouts of `torch.nn.functional`. They are computed and
// returned in f32, or in f64 for an f64 input. See docs/training.md.

#include <optional>

#include "pippin/array.h"

namespace pippin::losses {

/// A mean over nothing, or over weights that sum to zero, is zero.
enum class Reduce : uint8_t {
  none,
  sum,
  mean,           ///< The weighted sum, over the number of losses.
  weighted_mean,  ///< The weighted sum, over the sum of the weights.
};

struct Options {
  /// Multiplies the unreduced losses, and has their first axes: so it is one number, one for each
  /// sample, or one for each loss.
  std::optional<Array> sample_weight{};
  Reduce reduction = Reduce::mean;
};

// One loss for each element. `target` has the shape of `input`.

PIPPIN_API Array mse_loss(const Array& input, const Array& target, const Options& options = {});
PIPPIN_API Array l1_loss(const Array& input, const Array& target, const Options& options = {});
PIPPIN_API Array huber_loss(const Array& input, const Array& target, const Options& options = {},
                            const Array& delta = 1);
/// max(0, 1 - input) where the target is positive, and max(0, 1 + input) elsewhere.
PIPPIN_API Array hinge_loss(const Array& input, const Array& target, const Options& options = {});
/// The log loss of probabilities. Smoothing moves the targets towards a half.
PIPPIN_API Array binary_cross_entropy(const Array& input, const Array& target,
                                      const Options& options = {},
                                      const Array& label_smoothing = 0);
/// The same for `sigmoid(input)`, without overflow.
PIPPIN_API Array binary_cross_entropy_with_logits(const Array& input, const Array& target,
                                                  const Options& options = {},
                                                  const Array& label_smoothing = 0);

struct ClassOptions {
  /// One for each class. With labels, a mean counts each loss as its label's weight.
  std::optional<Array> weight{};
  /// A label that doesn't count. Any other that is out of range is an error.
  int64_t ignore_index = -100;
  Array label_smoothing = 0;
};

// For input [batch, classes, ...] or [classes]. `target` has integer labels, without the axis of
// the classes, or probabilities of the input's shape.

/// Of `softmax(input)`.
PIPPIN_API Array cross_entropy(const Array& input, const Array& target, const Options& options = {},
                               const ClassOptions& classes = {});
/// Of an input that is already probabilities.
PIPPIN_API Array categorical_cross_entropy(const Array& input, const Array& target,
                                           const Options& options = {},
                                           const ClassOptions& classes = {});

/// One less the cosine of the angle between the vectors along `axis`.
PIPPIN_API Array cosine_loss(const Array& input, const Array& target, const Options& options = {},
                             int64_t axis = -1);

struct YoloOptions {
  Array scale_xy = 1;
  Array scale_wh = 1;
  Array scale_object = 5;
  Array scale_no_object = 1;
  Array scale_class = 1;
  /// A box without an object is forgiven if its IoU with any true box is above this.
  Array ignore_iou = 0.6;
  /// An object's confidence should be its box's IoU, rather than 1.
  bool rescore = false;
};

/// YOLOv2's loss, one for each sample. Both arrays are [batch, rows, columns, anchors, 5 +
/// classes]. `input` has raw x, y, width, height, confidence and class scores. `target` has a box's
/// centre within its cell, its size in cells, 1 or 0 for whether there is one, and its classes'
/// probabilities. `anchors` is [anchors, 2]: widths and heights, in cells.
PIPPIN_API Array yolo_loss(const Array& input, const Array& target, const Array& anchors,
                           const Options& options = {}, const YoloOptions& yolo = {});

}  // namespace pippin::losses
