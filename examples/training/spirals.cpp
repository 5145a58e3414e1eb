// Teaches a small network to tell two spirals apart, and saves its weights.
//
//   spirals [CHECKPOINT.safetensors]

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <pippin/pippin.hpp>
#include <random>

namespace {

using pippin::Array;
using pippin::DType;
using pippin::Tensor;
using Arrays = std::vector<Array>;

constexpr int64_t kPoints = 256;
constexpr int64_t kWidth = 32;
constexpr int kSteps = 400;
constexpr size_t kParameters = 5;

std::mt19937 generator;  // NOLINT(cert-msc51-cpp): each run is the same.

Tensor normal(const pippin::Extents& shape, float deviation) {
  const Tensor tensor(DType::f32, shape);
  for (int64_t i = 0; i < tensor.view().element_count(); ++i)
    tensor.data<float>()[i] = deviation * std::normal_distribution<float>()(generator);
  return tensor;
}

struct Batch {
  Batch() {
    for (int64_t i = 0; i < kPoints; ++i) {
      const float angle = std::uniform_real_distribution<float>(1, 9)(generator);
      const float radius = (i % 2 == 0 ? angle : -angle) / 4;
      points.data<float>()[2 * i] += radius * std::cos(angle);
      points.data<float>()[2 * i + 1] += radius * std::sin(angle);
      labels.data<int64_t>()[i] = i % 2;
    }
  }

  Tensor points = normal({kPoints, 2}, 0.05F);
  Tensor labels{DType::i64, {kPoints}};
};

Array scores(const Arrays& weights, const Array& points) {
  using pippin::nn::gelu, pippin::nn::linear;
  const Array hidden = gelu(linear(points, weights[0], weights[1]));
  return linear(gelu(linear(hidden, weights[2], weights[3])), weights[4]);
}

/// Takes the parameters, their two Adam buffers, a batch and the step's number. Returns the next
/// parameters and buffers, and the batch's loss and accuracy.
Arrays train_step(const Arrays& arguments) {
  Arrays next(arguments.begin(), arguments.begin() + 3 * kParameters);
  const Array& points = arguments[3 * kParameters];
  const Array& labels = arguments[3 * kParameters + 1];
  const auto loss = [&](const Arrays& weights) {
    const Array found = scores(weights, points);
    return Arrays{pippin::losses::cross_entropy(found, labels), mean(argmax(found, 1) == labels)};
  };
  const auto [results, gradients] =
      pippin::value_and_grad(loss, {next.begin(), next.begin() + kParameters});
  for (size_t i = 0; i < kParameters; ++i) {
    pippin::optim::AdamState state{next[kParameters + i], next[2 * kParameters + i]};
    pippin::optim::adam(next[i], gradients[i], state, arguments.back(), {.lr = 0.02});
    next[kParameters + i] = state.exp_avg;
    next[2 * kParameters + i] = state.exp_avg_sq;
  }
  next.insert(next.end(), results.begin(), results.end());
  return next;
}

void show_progress(int done, float loss) {
  if (isatty(STDERR_FILENO) == 0) return;
  const std::string bar(30 * done / kSteps, '#');
  std::fprintf(stderr, "\r[%-30s] %d/%d, loss %.3f%s", bar.c_str(), done, kSteps, loss,
               done == kSteps ? "\n" : "");
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<Tensor> held = {normal({kWidth, 2}, 1), normal({kWidth}, 1),
                              normal({kWidth, kWidth}, 0.2F), normal({kWidth}, 0),
                              normal({2, kWidth}, 0.2F)};
  for (size_t i = 0; i < 2 * kParameters; ++i) held.push_back(normal(held[i].shape(), 0));
  const Tensor loss(DType::f32, {});
  const Tensor accuracy(DType::f32, {});
  // The results lie on the arguments, so the parameters and buffers are updated in place.
  std::vector<pippin::TensorView> results(held.begin(), held.end());
  results.insert(results.end(), {loss, accuracy});

  const pippin::Function step = pippin::compile(train_step);
  for (int done = 1; done <= kSteps; ++done) {
    const Batch batch;
    std::vector<pippin::Argument> arguments(held.begin(), held.end());
    arguments.insert(arguments.end(), {batch.points, batch.labels, done});
    step.run(arguments, results);
    show_progress(done, *loss.data<float>());
  }
  std::printf("accuracy on new points: %.1f%%\n", 100 * *accuracy.data<float>());

  pippin::NamedViews named;
  for (size_t i = 0; i < kParameters; ++i) named[std::to_string(i)] = held[i];
  if (argc > 1) pippin::save_checkpoint(argv[1], named);
  return 0;
} catch (const pippin::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
