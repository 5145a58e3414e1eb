#pragma once

// One step of an optimiser for one traced parameter, with the formulas of `torch.optim`. An option
// is a number or an array of rank 0, and may change from call to call. See docs/training.md.

#include <optional>
#include <vector>

#include "pippin/array.h"

namespace pippin::optim {

// Each function replaces `parameter` and the buffers of `state` with their next values. A buffer
// has the parameter's shape and starts as zeros. For an f16 or bf16 parameter it should be f32.

struct SgdOptions {
  Array lr;
  Array momentum = 0;
  Array weight_decay = 0;
  bool nesterov = false;
};

struct SgdState {
  std::optional<Array> momentum_buffer{};  ///< Needed for momentum.
};

PIPPIN_API void sgd(Array& parameter, const Array& gradient, SgdState& state,
                    const SgdOptions& options);

struct AdamOptions {
  Array lr = 1e-3;
  Array beta1 = 0.9;
  Array beta2 = 0.999;
  Array eps = 1e-8;
  Array weight_decay = 0;
  /// AdamW: the decay shrinks the parameter itself, rather than adding to its gradient.
  bool decoupled_weight_decay = false;
};

struct AdamState {
  Array exp_avg;
  Array exp_avg_sq;
};

/// `step` counts from 1.
PIPPIN_API void adam(Array& parameter, const Array& gradient, AdamState& state, const Array& step,
                     const AdamOptions& options = {});

struct RmspropOptions {
  Array lr = 1e-2;
  Array alpha = 0.99;
  Array eps = 1e-8;
  Array weight_decay = 0;
  Array momentum = 0;
};

struct RmspropState {
  Array square_avg;
  std::optional<Array> momentum_buffer{};  ///< Needed for momentum.
  std::optional<Array> grad_avg{};         ///< With this, the squares are centred.
};

PIPPIN_API void rmsprop(Array& parameter, const Array& gradient, RmspropState& state,
                        const RmspropOptions& options = {});

/// Scales the gradients so that their joint Euclidean norm is at most `max_norm`, and returns what
/// it was. `clip` bounds them element by element.
PIPPIN_API Array clip_grad_norm(std::vector<Array>& gradients, const Array& max_norm);

}  // namespace pippin::optim
