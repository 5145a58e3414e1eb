#pragma once

// The C API, for C99 and later: loading and running models.
//
// It only ever grows. No function, constant or field is changed or removed, and a struct gains
// fields only where it says so.
//
// Strings are UTF-8, and end with a null byte. A pointer may be null only where it says so, and in
// a `_free` function. What a handle gives out belongs to it.

#include <stddef.h>
#include <stdint.h>

#include "pippin/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Anything but `PIPPIN_OK` is a failure, and later releases may add kinds of it.
typedef int32_t pippin_status;
enum {
  PIPPIN_OK = 0,
  PIPPIN_FAILED = 1,            ///< Loading or running failed, as for an input of the wrong shape.
  PIPPIN_INVALID_ARGUMENT = 2,  ///< The call was refused, and changed nothing.
  PIPPIN_CANCELLED = 3,         ///< A run was cancelled, or ran out of time.
};

/// What went wrong in this thread's latest failure, and what to do about it. Either may be empty.
/// They last until its next failure.
PIPPIN_API const char* pippin_error_message(void);
PIPPIN_API const char* pippin_error_hint(void);

/// Of the library, such as "0.1.0".
PIPPIN_API const char* pippin_version(void);

// Tensors

typedef int32_t pippin_dtype;
enum {
  PIPPIN_BOOL = 1,  ///< One byte.
  PIPPIN_I8 = 2,
  PIPPIN_U8 = 3,
  PIPPIN_I16 = 4,
  PIPPIN_U16 = 5,
  PIPPIN_I32 = 6,
  PIPPIN_U32 = 7,
  PIPPIN_I64 = 8,
  PIPPIN_U64 = 9,
  PIPPIN_F16 = 10,
  PIPPIN_BF16 = 11,
  PIPPIN_F32 = 12,
  PIPPIN_F64 = 13,
};

/// A borrowed window on elements in the host's memory.
typedef struct pippin_view {
  void* data;  ///< The element whose indices are all zero.
  pippin_dtype dtype;
  size_t rank;
  const int64_t* shape;
  /// They count elements, and may be negative or, for an input, zero. Null means row-major order.
  const int64_t* strides;
} pippin_view;

/// An input, an output or a state of a model. Later releases may add fields at the end.
typedef struct pippin_spec {
  const char* name;
  pippin_dtype dtype;
  size_t rank;
  const int64_t* shape;           ///< -1 for a size that is only known at run time.
  const char* const* axis_names;  ///< For such a size, its symbol or formula. Otherwise empty.
  int32_t is_optional;            ///< For an input: the model has a value for it, if it is not set.
} pippin_spec;

// Options

typedef struct pippin_options pippin_options;

PIPPIN_API pippin_status pippin_options_new(pippin_options** options);
PIPPIN_API void pippin_options_free(pippin_options* options);

/// Sets "devices", "precision", "threads", "memory_limit" or "function" to a value as the command
/// line takes it, or "borrow_weights" to "true" or "false". Each "fetch" adds to the ones before.
PIPPIN_API pippin_status pippin_options_set(pippin_options* options, const char* name,
                                            const char* value);

/// Sends to a device the ops whose name or type matches a pattern, in which `*` stands for any
/// text. The first pin that matches an op counts.
PIPPIN_API pippin_status pippin_options_pin(pippin_options* options, const char* pattern,
                                            const char* device);

// Models

/// A compiled model. It is immutable, and many threads may use it at once.
typedef struct pippin_model pippin_model;

/// Loads and compiles a Core ML package or an ONNX file, which must not be changed in place while
/// the model is in use. `options` may be null. After a failure, `*model` is null.
PIPPIN_API pippin_status pippin_load(const char* path, const pippin_options* options,
                                     pippin_model** model);

/// The same, for a serialised ONNX model without external data. The bytes are copied, unless the
/// options say "borrow_weights": then they must outlive the model and its contexts.
PIPPIN_API pippin_status pippin_load_onnx(const void* bytes, size_t size,
                                          const pippin_options* options, pippin_model** model);

/// Its contexts go on working.
PIPPIN_API void pippin_model_free(pippin_model* model);

/// These three return null past the last one.
PIPPIN_API const pippin_spec* pippin_model_input(const pippin_model* model, size_t index);
PIPPIN_API const pippin_spec* pippin_model_output(const pippin_model* model, size_t index);
PIPPIN_API const pippin_spec* pippin_model_state(const pippin_model* model, size_t index);

/// The class for one of a classifier's scores. Null past the last, and for any other model.
PIPPIN_API const char* pippin_model_label(const pippin_model* model, size_t index);

/// For "author", "license", "description", "version" or a user-defined key. Null if it is absent.
PIPPIN_API const char* pippin_model_metadata(const pippin_model* model, const char* key);

// Running

/// The inputs, outputs, state and working memory of a series of runs, for one thread at a time.
typedef struct pippin_context pippin_context;

PIPPIN_API pippin_status pippin_context_new(const pippin_model* model, pippin_context** context);
PIPPIN_API void pippin_context_free(pippin_context* context);

/// Later runs read the input from these elements, and never write to them. The view, its shape and
/// its strides are copied, but the elements are not. A null view unsets the input.
PIPPIN_API pippin_status pippin_set_input(pippin_context* context, const char* name,
                                          const pippin_view* view);

/// Later runs write the output into these elements, which may overlap an input's. With a null
/// view, as at first, each run allocates it.
PIPPIN_API pippin_status pippin_set_output(pippin_context* context, const char* name,
                                           const pippin_view* view);

/// With every output set, it allocates no more than `pippin::Context::run` does: as a rule, nothing
/// for the shapes and strides of a recent run. A failure may leave outputs and states partly
/// written.
PIPPIN_API pippin_status pippin_run(pippin_context* context);

/// Where the latest run, which must have succeeded, put an output. The shape and the strides last
/// until the next run starts. Elements that the run allocated last until another run has succeeded,
/// so they can be its input.
PIPPIN_API pippin_status pippin_get_output(const pippin_context* context, const char* name,
                                           pippin_view* view);

/// A stateful model's tensor, such as a KV cache. It starts as zeros, and each run updates it in
/// place. Between runs, it may be read and written.
PIPPIN_API pippin_status pippin_get_state(pippin_context* context, const char* name,
                                          pippin_view* view);

// Cancelling

/// Ends the runs that it is given to. Once cancelled, it stays so.
typedef struct pippin_token pippin_token;

PIPPIN_API pippin_status pippin_token_new(pippin_token** token);
PIPPIN_API void pippin_token_free(pippin_token* token);
/// From any thread.
PIPPIN_API pippin_status pippin_token_cancel(pippin_token* token);

/// As `pippin_run`, until the token, which may be null, is cancelled or the seconds, which may be
/// `INFINITY`, have passed. A run looks before each of its kernels, and on each turn of a loop.
PIPPIN_API pippin_status pippin_run_until(pippin_context* context, const pippin_token* token,
                                          double seconds);

#ifdef __cplusplus
}
#endif
