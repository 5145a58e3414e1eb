#pragma once

// The back end's memory. It is the host's, in ggml's own layout, so that ggml's CPU can run on it
// whatever Pippin lacks. It has a type of its own only to learn when weights change or go.

#include <ggml-backend.h>

#include <memory>

#include "import/ggml/weights.h"

namespace pippin::ggml {

ggml_backend_buffer_type make_buffer_type(ggml_backend_dev_t device);

/// A buffer over memory that outlives it, such as a mapped model.
ggml_backend_buffer_t borrow_buffer(ggml_backend_buffer_type_t type, void* bytes, size_t size);

/// What makes constants of this tensor's buffer, or null if the tensor may change. A write to the
/// buffer, or its end, makes it expire.
std::shared_ptr<Weights> weights_of(const ggml_tensor& tensor);

/// For a tensor that has `weights_of`, and that a graph writes to.
void expire_weights(const ggml_tensor& tensor);

/// Whether it is weights, or a view of them, in the memory of another back end.
bool is_foreign_weights(const ggml_tensor& tensor);

}  // namespace pippin::ggml
