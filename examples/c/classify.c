// Draws a digit, and asks the example classifier which it is.

#include <pippin/pippin.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSide = 32, kCells = 8 };

// clang-format off
static const char* const kDrawing[kCells] = {
    "..####..",
    ".....#..",
    "....##..",
    "...##...",
    "....##..",
    ".....##.",
    ".....##.",
    "..####..",
};
// clang-format on

static void check(pippin_status status) {
  if (status == PIPPIN_OK) return;
  fprintf(stderr, "error: %s\n", pippin_error_message());
  if (*pippin_error_hint()) fprintf(stderr, "hint: %s\n", pippin_error_hint());
  exit(1);
}

static void draw(float pixels[kSide][kSide]) {
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      pixels[y][x] = kDrawing[y * kCells / kSide][x * kCells / kSide] == '#' ? 255 : 0;
    }
  }
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: classify digits.mlpackage\n");
    return 2;
  }

  pippin_options* options;
  check(pippin_options_new(&options));
  check(pippin_options_set(options, "threads", "1"));
  pippin_model* model;
  check(pippin_load(argv[1], options, &model));
  pippin_options_free(options);

  float pixels[kSide][kSide];
  draw(pixels);
  const int64_t shape[] = {1, 1, kSide, kSide};
  const pippin_view picture = {.data = pixels, .dtype = PIPPIN_F32, .rank = 4, .shape = shape};

  pippin_context* context;
  check(pippin_context_new(model, &context));
  check(pippin_set_input(context, "image", &picture));
  check(pippin_run(context));
  pippin_view output;
  check(pippin_get_output(context, "classLabel_probs", &output));

  const float* scores = output.data;
  size_t best = 0;
  for (size_t i = 1; pippin_model_label(model, i); ++i) {
    if (scores[i] > scores[best]) best = i;
  }
  printf("%s (%.1f%%)\n", pippin_model_label(model, best), 100 * scores[best]);

  pippin_context_free(context);
  pippin_model_free(model);
  return 0;
}
