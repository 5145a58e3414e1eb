// Runs an image model on a stream of frames, from and into this program's own buffers, and checks
// that nothing is allocated after the first.

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <pippin/pippin.hpp>
#include <vector>

#include "allocation_count.h"

namespace {

/// A picture as a camera gives it, with its channels interleaved. A frame is a crop that pans
/// across.
class Panorama {
 public:
  explicit Panorama(const pippin::TensorSpec& input) {
    if (input.shape.size() != 4)
      throw pippin::Error("expected an input of [1, channels, height, width]");
    const pippin::Extents usual = {1, 3, 224, 224};
    for (size_t axis = 0; axis < usual.size(); ++axis) {
      shape_.push_back(input.shape[axis].size < 0 ? usual[axis] : input.shape[axis].size);
    }
    const int64_t channels = shape_[1];
    const int64_t row = (shape_[3] + kMargin) * channels;
    strides_ = {0, 1, row, channels};
    pixels_.resize(shape_[2] * row);
    for (size_t i = 0; i < pixels_.size(); ++i) pixels_[i] = static_cast<float>(i % 251) / 251;
  }

  /// The model sees channels first. Only the strides say so: nothing is moved.
  pippin::TensorView frame(int64_t index) const {
    return {&pixels_[index % kMargin * strides_[3]], pippin::DType::f32, shape_, strides_};
  }

 private:
  static constexpr int64_t kMargin = 64;

  pippin::Extents shape_;
  pippin::Extents strides_;
  std::vector<float> pixels_;
};

int run_frames(const char* path, int64_t frames) {
  const pippin::Model model = pippin::load(path);
  if (model.inputs().size() != 1 || model.outputs().size() != 1) {
    throw pippin::Error("expected a model with one input and one output");
  }
  pippin::Context context(model);
  const Panorama panorama(model.inputs().front());

  const pippin::TensorView first = panorama.frame(0);
  pippin::TensorView output(nullptr, pippin::DType::f32,
                            context.output_shapes({&first, 1}).front());
  const int64_t classes = output.element_count();
  std::vector<float> scores(frames * classes);
  const auto run = [&](int64_t index) {
    const pippin::TensorView input = panorama.frame(index);
    output.data = scores.data() + index * classes;
    context.run({&input, 1}, {&output, 1});
  };

  const int64_t at_start = allocation_count();
  run(0);
  const int64_t after_first = allocation_count();
  const auto start = std::chrono::steady_clock::now();
  for (int64_t index = 1; index < frames; ++index) run(index);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const int64_t later = allocation_count() - after_first;

  const auto last = scores.end() - classes;
  std::cout << frames << " frames, " << time.count() / static_cast<double>(frames - 1)
            << " ms each\n"
            << "class of the last frame: " << std::max_element(last, scores.end()) - last << '\n'
            << "allocations in the first frame: " << after_first - at_start << '\n'
            << "allocations after the first frame: " << later << '\n';
  return later == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) {
  const int64_t frames = argc == 3 ? std::strtoll(argv[2], nullptr, 10) : 1000;
  if (argc < 2 || argc > 3 || frames < 2) {
    std::cerr << "usage: frames MODEL [COUNT], with a count of 2 or more\n";
    return 2;
  }
  try {
    return run_frames(argv[1], frames);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
