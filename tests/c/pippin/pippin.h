#pragma once

// The C header as release 0.1 declared it. Programs were built against this, so never change it.

#include <stddef.h>
#include <stdint.h>

typedef int32_t pippin_status;
enum {
  PIPPIN_OK = 0,
  PIPPIN_FAILED = 1,
  PIPPIN_INVALID_ARGUMENT = 2,
  PIPPIN_CANCELLED = 3,
};
const char* pippin_error_message(void);
const char* pippin_error_hint(void);
const char* pippin_version(void);
typedef int32_t pippin_dtype;
enum {
  PIPPIN_BOOL = 1,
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
typedef struct pippin_view {
  void* data;
  pippin_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;
} pippin_view;
typedef struct pippin_spec {
  const char* name;
  pippin_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const char* const* axis_names;
  int32_t is_optional;
} pippin_spec;
typedef struct pippin_options pippin_options;
pippin_status pippin_options_new(pippin_options** options);
void pippin_options_free(pippin_options* options);
pippin_status pippin_options_set(pippin_options* options, const char* name, const char* value);
pippin_status pippin_options_pin(pippin_options* options, const char* pattern, const char* device);
typedef struct pippin_model pippin_model;
pippin_status pippin_load(const char* path, const pippin_options* options, pippin_model** model);
pippin_status pippin_load_onnx(const void* bytes, size_t size, const pippin_options* options,
                               pippin_model** model);
void pippin_model_free(pippin_model* model);
const pippin_spec* pippin_model_input(const pippin_model* model, size_t index);
const pippin_spec* pippin_model_output(const pippin_model* model, size_t index);
const pippin_spec* pippin_model_state(const pippin_model* model, size_t index);
const char* pippin_model_label(const pippin_model* model, size_t index);
const char* pippin_model_metadata(const pippin_model* model, const char* key);
typedef struct pippin_context pippin_context;
pippin_status pippin_context_new(const pippin_model* model, pippin_context** context);
void pippin_context_free(pippin_context* context);
pippin_status pippin_set_input(pippin_context* context, const char* name, const pippin_view* view);
pippin_status pippin_set_output(pippin_context* context, const char* name, const pippin_view* view);
pippin_status pippin_run(pippin_context* context);
pippin_status pippin_get_output(const pippin_context* context, const char* name, pippin_view* view);
pippin_status pippin_get_state(pippin_context* context, const char* name, pippin_view* view);
typedef struct pippin_token pippin_token;
pippin_status pippin_token_new(pippin_token** token);
void pippin_token_free(pippin_token* token);
pippin_status pippin_token_cancel(pippin_token* token);
pippin_status pippin_run_until(pippin_context* context, const pippin_token* token, double seconds);
