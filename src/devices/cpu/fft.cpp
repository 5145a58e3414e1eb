// An FFT as sweeps. Many short rows are transformed side by side, in one sweep. A long or lonely
// row is seen as a matrix, whose columns and then whose rows are. A length with a large prime
// factor becomes a convolution, which is two transforms of a smooth length.

#include "ops/fft.h"

#include "devices/cpu/fft_sweep.h"

namespace pippin::cpu {
namespace {

using Complex = std::complex<double>;
/// A factor for each point of a row. It may be empty.
using Weights = std::function<Complex(int64_t point)>;

/// Two panels of this length take half of a 1 MB L2.
constexpr int64_t kLongestLine = 2048;
/// A shorter row is no matrix with a panel's width of columns.
constexpr int64_t kShortestMatrix = kMaxLanes * kMaxLanes;

/// A transform between two places of [rows, points, parts], which may have too few of either.
struct Transform {
  Place from;
  Place to;
  int64_t length;
  bool is_inverse;
  double scale = 1;
  Weights before{};
  Weights after{};
};

bool suits_one_sweep(int64_t rows, int64_t length) {
  return length < kShortestMatrix || (length <= kLongestLine && rows >= kMaxLanes / 2);
}

Sweep::Lines rows_of(Place place) {
  const Extents shape = place.shape();
  const Extents strides = place.strides();
  place.layout.shape = {1, shape[0], shape[1], shape[2]};
  place.layout.strides = {0, strides[0], strides[1], strides[2]};
  return {place};
}

/// Each row as a matrix of this width, of which the last row may be incomplete.
Sweep::Lines columns_of(Place place, int64_t width) {
  const Extents shape = place.shape();
  const Extents strides = place.strides();
  place.layout.shape = {shape[0], width, shape[1] / width, shape[2]};
  place.layout.strides = {strides[0], strides[1], strides[1] * width, strides[2]};
  return {place, shape[1] % width};
}

/// Real samples, two to a point.
Place paired(Place place) {
  place.layout.shape = {place.shape()[0], place.shape()[1] / 2, 2};
  place.layout.strides = {place.strides()[0], 2 * place.strides()[1], place.strides()[1]};
  return place;
}

/// For rows, with a width of 0, or for the columns of matrices.
Sweep::Factors factors_of(const Weights& weights, int64_t width) {
  if (!weights) return {};
  return {
      [=](int64_t line, int64_t point) { return weights(width ? point * width + line : point); },
      width > 0};
}

/// Of the matrices that leave few lanes empty, the squarest.
int64_t height_for(int64_t length) {
  const auto cost = [&](int64_t height) {
    const int64_t width = length / height;
    const int64_t points =
        round_up(width, kMaxLanes) * height + round_up(height, kMaxLanes) * width;
    return points * (1 + width / kLongestLine);
  };
  int64_t best = 1;
  for (int64_t height = 2; height * height <= length; ++height) {
    if (length % height == 0 && (best == 1 || cost(height) <= cost(best))) best = height;
  }
  return best;
}

void add_smooth(const Binding& binding, const Transform& t) {
  const auto add = [&](const Sweep& sweep) {
    binding.binder.add(sweep_step(binding.machine, sweep));
  };
  const int64_t rows = t.from.shape()[0];
  if (suits_one_sweep(rows, t.length)) {
    return add({rows_of(t.from), rows_of(t.to), t.length, t.is_inverse, t.scale,
                factors_of(t.before, 0), factors_of(t.after, 0)});
  }
  const int64_t height = height_for(t.length);
  const int64_t width = t.length / height;
  const Place between = binding.binder.allocate(DType::f32, {rows, width, height, 2}, {0, 1, 3, 2});
  const auto twiddle = [&](int64_t line, int64_t point) {
    return root_of_unity(line * point * (t.is_inverse ? -1 : 1), t.length);
  };
  add({columns_of(t.from, width),
       {between},
       height,
       t.is_inverse,
       1,
       factors_of(t.before, width),
       {twiddle, true}});
  add({{between.transposed({0, 2, 1, 3})},
       columns_of(t.to, height),
       width,
       t.is_inverse,
       t.scale,
       {},
       factors_of(t.after, height)});
}

/// A plain transform in f64, of as many points as there are roots, by their smallest prime factor.
void transform_exactly(const Complex* in, int64_t step, std::span<Complex> out,
                       std::span<const Complex> roots) {
  const int64_t length = std::ssize(out);
  if (length == 1) {
    out[0] = *in;
    return;
  }
  const int64_t radix = length % 2 == 0 ? 2 : length % 3 == 0 ? 3 : 5;
  const int64_t left = length / radix;
  for (int64_t j = 0; j < radix; ++j)
    transform_exactly(in + j * step, step * radix, out.subspan(j * left, left), roots);
  for (int64_t k = 0; k < left; ++k) {
    std::array<Complex, 5> sums{};
    for (int64_t j = 0; j < radix; ++j) {
      const Complex term = out[j * left + k] * roots[j * k * step];
      for (int64_t i = 0; i < radix; ++i) sums[i] += term * roots[i * j % radix * left * step];
    }
    for (int64_t i = 0; i < radix; ++i) out[i * left + k] = sums[i];
  }
}

/// The next multiple of a panel's width whose other factors are 2, 3 and 5.
int64_t convenient_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (const int64_t odd : {1, 3, 5, 9, 15}) {
    int64_t length = odd * kMaxLanes;
    while (length < least) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

/// Bluestein's method, as in the op's decomposition.
void add_convolution(const Binding& binding, const Transform& t) {
  const int64_t inputs = t.from.shape()[1];
  const int64_t outputs = t.to.shape()[1];
  const int64_t longer = convenient_length(inputs + outputs - 1);
  const auto chirp = [&](int64_t j) {
    return root_of_unity(j * j * (t.is_inverse ? -1 : 1), 2 * t.length);
  };
  const Tensor tables(DType::f64, {3, longer, 2});
  const auto table = [&](int64_t i) {
    return std::span(tables.data<Complex>() + i * longer, longer);
  };
  const std::span roots = table(0);
  const std::span filter = table(1);
  const std::span response = table(2);
  for (int64_t j = 0; j < longer; ++j) {
    roots[j] = root_of_unity(j, longer);
    filter[j] = j < outputs ? conj(chirp(j)) : longer - j < inputs ? conj(chirp(longer - j)) : 0;
  }
  transform_exactly(filter.data(), 1, response, roots);

  const Place spectrum =
      binding.binder.allocate(DType::f32, {t.from.shape()[0], longer, 2}, {0, 1, 2});
  const auto weighted_chirp = [&](int64_t j) {
    return t.before ? t.before(j) * chirp(j) : chirp(j);
  };
  const auto filtering = [&](int64_t k) { return k < longer ? response[k] : 0; };
  add_smooth(binding, {t.from, spectrum, longer, false, 1, weighted_chirp, filtering});
  add_smooth(binding,
             {spectrum, t.to, longer, true, t.scale / static_cast<double>(longer), {}, chirp});
}

}  // namespace

void bind_fft(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Fft& op = *node.as<Fft>();
  const Place from = binder.read(node.operand(0));
  const Place to = binder.write(node, all_axes(3));
  if (to.byte_count() == 0) return;

  const int64_t length = op.length.evaluate(binder.bindings());
  const auto count = static_cast<double>(length);
  const double scale =
      1 / std::array{1.0, std::sqrt(count), count}[static_cast<size_t>(op.divisor)];
  const bool from_real = op.kind == Fft::Kind::from_real;
  const bool to_real = op.kind == Fft::Kind::to_real;
  if ((from_real || to_real) && length % 2 == 0 && length > 2 && is_smooth(length) &&
      suits_one_sweep(from.shape()[0], length / 2)) {
    return binder.add(sweep_step(binding.machine, {.from = rows_of(from_real ? paired(from) : from),
                                                   .to = rows_of(to_real ? paired(to) : to),
                                                   .length = length / 2,
                                                   .is_inverse = to_real,
                                                   .scale = scale,
                                                   .is_paired = true}));
  }

  Transform transform{from, to, length, op.is_inverse(), scale};
  // Each point whose mirror image is left out counts twice towards the real part.
  if (to_real) transform.before = [=](int64_t k) { return 2 * k % length == 0 ? 1.0 : 2.0; };
  (is_smooth(length) ? add_smooth : add_convolution)(binding, transform);
}

}  // namespace pippin::cpu
