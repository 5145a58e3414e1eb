// Registers the NPU, prints a model's plan, and compares the model's results with the CPU's.

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "npu.h"
#include "pippin/model.h"

namespace {

using pippin::experimental::copy;

/// A wave, with a size of 1 wherever the size is open.
pippin::Tensor made_up(const pippin::TensorSpec& spec) {
  pippin::Extents shape;
  for (const pippin::Dimension& axis : spec.shape) shape.push_back(axis.size < 0 ? 1 : axis.size);
  const pippin::Tensor wave(pippin::DType::f64, shape);
  for (int i = 0; i < wave.element_count(); ++i) wave.data<double>()[i] = std::sin(i);
  pippin::Tensor input(spec.dtype, shape);
  copy(wave, input);
  return input;
}

std::vector<double> results_of(const pippin::Model& model) {
  std::vector<pippin::Tensor> inputs;
  pippin::NamedViews views;
  for (const auto& spec : model.inputs()) views[spec.name] = inputs.emplace_back(made_up(spec));
  std::vector<double> all;
  for (const pippin::Tensor& output : model.run(views)) {
    const size_t start = all.size();
    all.resize(start + output.element_count());
    copy(output, {all.data() + start, pippin::DType::f64, output.shape()});
  }
  return all;
}

void compare(const std::string& path, const pippin::Options& options) {
  const pippin::Model model = pippin::load(path, options);
  for (const pippin::Placement& row : model.plan().placement) {
    if (row.device.empty()) continue;
    std::printf("%s on %s (%s)\n", row.name.c_str(), row.device.c_str(), row.reason.c_str());
  }
  const std::vector<double> actual = results_of(model);
  const std::vector<double> expected = results_of(pippin::load(path, {.devices = "cpu"}));
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  std::printf("relative error: %g\n", std::sqrt(error / size));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3 || argc % 2 == 0) {
    std::fputs("usage: npu MODEL DEVICES [PATTERN DEVICE]...\n", stderr);
    return 2;
  }
  pippin::Options options{.devices = argv[2]};
  for (int i = 3; i < argc; i += 2) options.pins.push_back({argv[i], argv[i + 1]});
  try {
    pippin::experimental::register_device(example::make_npu());
    compare(argv[1], options);
  } catch (const pippin::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
