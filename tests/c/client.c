// A program from the time of release 0.1, which uses all of that header. It must go on working,
// both as it was built then and when it is compiled again. Its arguments are three models' paths.

#include <math.h>
#include <pippin/pippin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(holds) expect(holds, #holds, __LINE__)
#define OK(call) EXPECT((call) == PIPPIN_OK)
#define FAILS(call, status, words) \
  EXPECT((call) == (status) && strstr(pippin_error_message(), words))
#define REFUSED(call, words) FAILS(call, PIPPIN_INVALID_ARGUMENT, words)
#define SAME(a, b) (strcmp(a, b) == 0)
#define SHAPE(...) ((const int64_t[]){__VA_ARGS__})
#define MATRIX(data, rows) (&(pippin_view){data, PIPPIN_F32, 2, SHAPE(rows, 3), NULL})

// Counts allocations, those of `new` among them. It needs glibc.
void* __libc_malloc(size_t bytes);
static long allocations = 0;
void* malloc(size_t bytes) {
  __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
  return __libc_malloc(bytes);
}

static void expect(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\nthe latest error: %s\n", line, what, pippin_error_message());
  exit(1);
}

static int holds(const void* data, const float* wanted, size_t count) {
  return memcmp(data, wanted, count * sizeof(float)) == 0;
}

/// The context outlives its model.
static pippin_context* context_for(const char* path) {
  pippin_model* model;
  pippin_context* context;
  OK(pippin_load(path, NULL, &model));
  OK(pippin_context_new(model, &context));
  pippin_model_free(model);
  return context;
}

static void takes_options(const char* path) {
  pippin_options* options;
  pippin_model* model;
  OK(pippin_options_new(&options));
  OK(pippin_options_set(options, "precision", "f32"));
  OK(pippin_options_set(options, "threads", "2"));
  OK(pippin_options_set(options, "memory_limit", "1.5M"));
  OK(pippin_options_set(options, "borrow_weights", "true"));
  REFUSED(pippin_options_set(options, "precision", "f8"), "no precision \"f8\"");
  REFUSED(pippin_options_set(options, "threads", "2 or 3"), "not a count");
  REFUSED(pippin_options_set(options, "threads", "-1"), "must be from 1");
  REFUSED(pippin_options_set(options, "memory_limit", "lots"), "memory_limit: ");
  REFUSED(pippin_options_set(options, "borrow_weights", "1"), "not true or false");
  REFUSED(pippin_options_set(options, "colour", "red"), "no option \"colour\"");
  EXPECT(strstr(pippin_error_hint(), "threads") != NULL);
  OK(pippin_load(path, options, &model));
  pippin_model_free(model);

  OK(pippin_options_pin(options, "Nothing*", "cpu"));
  FAILS(pippin_load(path, options, &model), PIPPIN_FAILED, "\"Nothing*\" matches no op");
  EXPECT(model == NULL);
  OK(pippin_options_set(options, "fetch", "absent"));
  FAILS(pippin_load(path, options, &model), PIPPIN_FAILED, "no tensor \"absent\"");
  OK(pippin_options_set(options, "function", "other"));
  FAILS(pippin_load(path, options, &model), PIPPIN_FAILED, "\"other\"");
  OK(pippin_options_set(options, "devices", "abacus"));
  FAILS(pippin_load(path, options, &model), PIPPIN_FAILED, "no device \"abacus\"");
  pippin_options_free(options);
}

static void describes_a_model_from_bytes(const char* path) {
  char bytes[1000];
  FILE* file = fopen(path, "rb");
  const size_t size = fread(bytes, 1, sizeof(bytes), file);
  fclose(file);
  pippin_model* model;
  FAILS(pippin_load_onnx(bytes, size / 2, NULL, &model), PIPPIN_FAILED, "cut off");
  OK(pippin_load_onnx(bytes, size, NULL, &model));
  memset(bytes, 0, size);

  const pippin_spec* spec = pippin_model_input(model, 1);
  EXPECT(SAME(spec->name, "a") && spec->dtype == PIPPIN_F32 && !spec->is_optional);
  EXPECT(spec->rank == 2 && spec->shape[0] == -1 && spec->shape[1] == 3);
  EXPECT(SAME(spec->axis_names[0], "rows") && SAME(spec->axis_names[1], ""));
  EXPECT(SAME(pippin_model_output(model, 0)->name, "sum"));
  EXPECT(!pippin_model_input(model, 2) && !pippin_model_output(model, 2));
  EXPECT(!pippin_model_state(model, 0) && !pippin_model_label(model, 0));
  EXPECT(SAME(pippin_model_metadata(model, "purpose"), "testing"));
  EXPECT(!pippin_model_metadata(model, "absent"));
  pippin_model_free(model);
}

static void runs_on_any_buffers(const char* path) {
  pippin_context* context = context_for(path);
  float b[] = {10, 20, 30, 40, 50, 60}, a[] = {3, 2, 1}, sum[6], difference[6];
  pippin_view result;
  OK(pippin_set_input(context, "b", MATRIX(b, 2)));
  OK(pippin_set_input(context, "a",
                      &(pippin_view){a + 2, PIPPIN_F32, 2, SHAPE(2, 3), SHAPE(0, -1)}));
  OK(pippin_run(context));
  OK(pippin_get_output(context, "sum", &result));
  EXPECT(result.dtype == PIPPIN_F32 && result.rank == 2 && result.shape[0] == 2);
  EXPECT(result.strides[0] == 3 && holds(result.data, (float[]){11, 22, 33, 41, 52, 63}, 6));

  // An output that was allocated is the next input, and one of the two outputs is the caller's.
  OK(pippin_set_input(context, "b", &result));
  OK(pippin_set_output(context, "sum",
                       &(pippin_view){sum, PIPPIN_F32, 2, SHAPE(2, 3), SHAPE(1, 2)}));
  OK(pippin_run(context));
  EXPECT(holds(sum, (float[]){12, 42, 24, 54, 36, 66}, 6));
  OK(pippin_get_output(context, "sum", &result));
  EXPECT(result.data == sum && result.strides[1] == 2);
  OK(pippin_get_output(context, "difference", &result));
  EXPECT(holds(result.data, b, 6));

  OK(pippin_set_output(context, "difference", MATRIX(difference, 2)));
  long before = 0;
  for (int run = 0; run < 3; ++run) {
    before = allocations;
    OK(pippin_set_input(context, "b", MATRIX(b, 2)));
    OK(pippin_run(context));
    OK(pippin_get_output(context, "difference", &result));
  }
  EXPECT(before > 0 && allocations == before);
  EXPECT(holds(difference, (float[]){9, 18, 27, 39, 48, 57}, 6));

  OK(pippin_set_input(context, "a", MATRIX(NULL, 0)));
  OK(pippin_set_input(context, "b", MATRIX(NULL, 0)));
  FAILS(pippin_run(context), PIPPIN_FAILED, "output \"sum\" has shape [2, 3]");
  OK(pippin_set_output(context, "sum", NULL));
  OK(pippin_set_output(context, "difference", NULL));
  OK(pippin_run(context));
  OK(pippin_get_output(context, "sum", &result));
  EXPECT(result.shape[0] == 0);
  pippin_context_free(context);
}

static void refuses_what_is_wrong(const char* path) {
  pippin_context* context = context_for(path);
  float x[6] = {0};
  pippin_view view;
  REFUSED(pippin_get_output(context, "sum", &view), "has no value");
  REFUSED(pippin_get_state(context, "sum", &view), "no state \"sum\"");
  REFUSED(pippin_set_input(context, "c", MATRIX(x, 2)), "no input \"c\"");
  EXPECT(SAME(pippin_error_hint(), "its inputs are \"b\", \"a\""));
  OK(pippin_set_input(context, "b", MATRIX(x, 2)));
  FAILS(pippin_run(context), PIPPIN_FAILED, "input \"a\" is missing");

  const struct {
    pippin_view view;
    pippin_status status;
    const char* words;
  } cases[] = {
      {{x, 0, 2, SHAPE(2, 3), NULL},
       PIPPIN_INVALID_ARGUMENT,
       "input \"a\": 0 is not a pippin_dtype"},
      {{x, -7, 2, SHAPE(2, 3), NULL}, PIPPIN_INVALID_ARGUMENT, "not a pippin_dtype"},
      {{x, PIPPIN_F32, 2, NULL, NULL}, PIPPIN_INVALID_ARGUMENT, "the shape is a null pointer"},
      {{x, PIPPIN_F32, 99, SHAPE(2, 3), NULL}, PIPPIN_INVALID_ARGUMENT, "99 axes"},
      {{x, PIPPIN_F32, 2, SHAPE(-1, 3), NULL}, PIPPIN_INVALID_ARGUMENT, "negative size"},
      {{x, PIPPIN_F32, 0, NULL, NULL}, PIPPIN_FAILED, "has shape []"},
      {{x, PIPPIN_F32, 2, SHAPE(1, 3), NULL}, PIPPIN_FAILED, "rows is already 2"},
      {{NULL, PIPPIN_F32, 2, SHAPE(2, 3), NULL}, PIPPIN_FAILED, "is a null pointer"},
      {{x, PIPPIN_F32, 2, SHAPE(2, 3), SHAPE(INT64_MAX, 1)}, PIPPIN_FAILED, ""},
  };
  for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); ++i) {
    const pippin_status status = pippin_set_input(context, "a", &cases[i].view);
    FAILS(status ? status : pippin_run(context), cases[i].status, cases[i].words);
  }

  pippin_model* model;
  FAILS(pippin_load("absent.onnx", NULL, &model), PIPPIN_FAILED, "absent.onnx: ");
  REFUSED(pippin_load(NULL, NULL, &model), "path is a null pointer");
  REFUSED(pippin_load(path, NULL, NULL), "model is a null pointer");
  REFUSED(pippin_load_onnx(NULL, 9, NULL, &model), "null");
  REFUSED(pippin_options_new(NULL), "null");
  REFUSED(pippin_options_set(NULL, "threads", "1"), "null");
  REFUSED(pippin_options_pin(NULL, "*", NULL), "null");
  REFUSED(pippin_set_input(context, NULL, NULL), "name is a null pointer");
  REFUSED(pippin_set_output(NULL, "sum", NULL), "null");
  REFUSED(pippin_run(NULL), "null");
  REFUSED(pippin_token_cancel(NULL), "null");
  EXPECT(!pippin_model_input(NULL, 0) && !pippin_model_metadata(NULL, NULL));
  pippin_context_free(context);
  REFUSED(pippin_context_new(NULL, &context), "null");
  pippin_context_free(context);
}

static void knows_each_type_by_its_number(const char* path) {
  const pippin_dtype types[] = {PIPPIN_BOOL, PIPPIN_I8,  PIPPIN_U8,   PIPPIN_I16,
                                PIPPIN_U16,  PIPPIN_I32, PIPPIN_U32,  PIPPIN_I64,
                                PIPPIN_U64,  PIPPIN_F16, PIPPIN_BF16, PIPPIN_F64};
  const char* const words[] = {"type bool,", "type i8,",  "type u8,",   "type i16,",
                               "type u16,",  "type i32,", "type u32,",  "type i64,",
                               "type u64,",  "type f16,", "type bf16,", "type f64,"};
  pippin_context* context = context_for(path);
  double x[6] = {0};
  OK(pippin_set_input(context, "b", MATRIX(x, 2)));
  for (size_t i = 0; i < sizeof(types) / sizeof(*types); ++i) {
    OK(pippin_set_input(context, "a", &(pippin_view){x, types[i], 2, SHAPE(2, 3), NULL}));
    FAILS(pippin_run(context), PIPPIN_FAILED, words[i]);
  }
  pippin_context_free(context);
}

static void is_cancelled(const char* path) {
  pippin_context* context = context_for(path);
  pippin_token* token;
  pippin_view view;
  float x[3] = {0};
  OK(pippin_set_input(context, "a", MATRIX(x, 1)));
  OK(pippin_set_input(context, "b", MATRIX(x, 1)));
  OK(pippin_token_new(&token));
  OK(pippin_run_until(context, token, INFINITY));
  FAILS(pippin_run_until(context, NULL, 0), PIPPIN_CANCELLED, "deadline");
  REFUSED(pippin_get_output(context, "sum", &view), "has no value");
  REFUSED(pippin_run_until(context, NULL, NAN), "not a number");
  OK(pippin_token_cancel(token));
  FAILS(pippin_run_until(context, token, INFINITY), PIPPIN_CANCELLED, "was cancelled");
  OK(pippin_run(context));
  pippin_token_free(token);
  pippin_context_free(context);
}

/// The model adds `x` to its f16 state `total`, and returns that in f32.
static void keeps_state(const char* path) {
  pippin_model* model;
  pippin_context* contexts[2];
  OK(pippin_load(path, NULL, &model));
  EXPECT(SAME(pippin_model_state(model, 0)->name, "total"));
  float x[] = {1, 2, 3}, y[3];
  pippin_view view;
  for (int i = 0; i < 2; ++i) {
    OK(pippin_context_new(model, &contexts[i]));
    OK(pippin_set_input(contexts[i], "x", MATRIX(x, 1)));
  }
  OK(pippin_set_output(contexts[0], "y", MATRIX(y, 1)));
  OK(pippin_get_state(contexts[1], "total", &view));
  EXPECT(view.dtype == PIPPIN_F16 && view.shape[1] == 3);
  *(uint16_t*)view.data = 0x4900;  // 10.
  for (int run = 0; run < 4; ++run) OK(pippin_run(contexts[run % 2]));
  OK(pippin_get_output(contexts[1], "y", &view));
  EXPECT(holds(y, (float[]){2, 4, 6}, 3) && holds(view.data, (float[]){12, 4, 6}, 3));
  for (int i = 0; i < 2; ++i) pippin_context_free(contexts[i]);
  pippin_model_free(model);
}

/// The model adds `x` and `bias`, which is 0.5 unless it is set.
static void leaves_out_an_optional_input(const char* path) {
  pippin_context* context = context_for(path);
  float x[] = {1, 2, 3}, y[3];
  OK(pippin_set_input(context, "x", MATRIX(x, 1)));
  OK(pippin_set_input(context, "bias", MATRIX(x, 1)));
  OK(pippin_set_output(context, "y0", MATRIX(y, 1)));
  OK(pippin_run(context));
  EXPECT(holds(y, (float[]){2, 4, 6}, 3));
  OK(pippin_set_input(context, "bias", NULL));
  OK(pippin_run(context));
  EXPECT(holds(y, (float[]){1.5f, 2.5f, 3.5f}, 3));
  pippin_context_free(context);
}

int main(int argc, char** argv) {
  EXPECT(argc == 4 && SAME(pippin_error_message(), ""));
  takes_options(argv[1]);
  describes_a_model_from_bytes(argv[1]);
  runs_on_any_buffers(argv[1]);
  refuses_what_is_wrong(argv[1]);
  knows_each_type_by_its_number(argv[1]);
  is_cancelled(argv[1]);
  keeps_state(argv[2]);
  leaves_out_an_optional_input(argv[3]);
  puts(pippin_version());
  return 0;
}
