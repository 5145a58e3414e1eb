// Fourier transforms, their windows, and the mel scale.

#include <numbers>

#include "import/onnx/op_reader.h"
#include "ops/fft.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

Dim read_size(OpReader& op, std::string_view name, size_t index) {
  return within(name, [&] {
    const std::vector<Dim> sizes = op.translation().sizes(op.input(index));
    check(sizes.size() == 1, "expected one number, but found {}", sizes.size());
    check(sizes[0].upper_bound() >= 0, "{} is negative", sizes[0]);
    return sizes[0];
  });
}

Value conjugate(Value z) { return concat({narrow(z, -1, 0, 1), -narrow(z, -1, 1, 1)}, -1); }

/// Half of a real signal's spectrum is the mirror image of the other. A complex signal has no
/// symmetry to make use of, but its spectrum can still be cut in half.
Value spectrum(Value x, int axis, const Dim& length, bool is_onesided) {
  const Fft real{Fft::Kind::from_real, length};
  if (x.dim(-1) != 1) {
    const Value whole = fft(x, axis, {Fft::Kind::forward, length});
    return is_onesided ? narrow(whole, axis, 0, real.points_out()) : whole;
  }
  const Value half = fft(x, axis, real);
  if (is_onesided) return half;
  const Value mirrored = narrow(half, axis, 1, length - real.points_out());
  return concat({half, conjugate(slice(mirrored, axis, {}, {}, -1))}, axis);
}

Value import_dft(OpReader& op) {
  const Value x = op.input(0);
  const auto axes = op.opset() < 20   ? std::vector{op.integer("axis", 1)}
                    : op.has_input(2) ? op.fixed_list("axis", 2)
                                      : std::vector<int64_t>{-2};
  check_length("axis", axes.size(), 1);
  const int axis = x.axis(axes[0]);
  const bool is_onesided = op.flag("onesided");
  const bool is_inverse = op.flag("inverse");
  const Dim length = op.has_input(1)             ? read_size(op, "dft_length", 1)
                     : is_inverse && is_onesided ? (x.dim(axis) - 1) * 2
                                                 : x.dim(axis);
  if (!is_inverse) return spectrum(x, axis, length, is_onesided);
  return fft(x, axis,
             {is_onesided ? Fft::Kind::to_real : Fft::Kind::inverse, length, Fft::Divisor::length});
}

/// [batch, samples, parts] to [batch, frames, length, parts].
Value frames_of(Value signal, const Dim& length, const Dim& step) {
  using enum Requirement::Relation;
  Graph& graph = signal.graph();
  graph.require({1, at_most, min(length, step), "frame_length and frame_step must be positive"});
  graph.require(
      {length, at_most, signal.dim(1), text("a frame of {} is longer than the signal", length)});
  if (length.is_constant() && step.is_constant())
    return transpose(graph.add(Windows{1, length.value(), step.value()}, {signal}));
  const Value starts =
      iota(graph, floor_div(signal.dim(1) - length, step) + 1) * dim_value(graph, step);
  return gather(signal, unsqueeze(starts, {1}) + iota(graph, length), 1);
}

Value import_stft(OpReader& op) {
  Value signal = op.input(0);
  if (signal.rank() == 2) signal = unsqueeze(signal, {2});  // As PyTorch exports it.
  check(signal.rank() == 3, "expected [batch, samples, 1 or 2], but found {}", signal.type());
  const Dim step = read_size(op, "frame_step", 1);
  const Value window = op.optional_input(2);
  const Dim length = op.has_input(3) ? read_size(op, "frame_length", 3)
                     : window        ? window.dim(0)
                                     : signal.dim(1);
  Value frames = frames_of(signal, length, step);
  if (window) frames = frames * within("the window", [&] { return reshape(window, {length, 1}); });
  return spectrum(frames, 2, length, op.flag("onesided", true));
}

Results as_output_type(OpReader& op, Value x) {
  const DType dtype = element_type(op.integer("output_datatype", 1)).dtype();
  return {{cast(x, widened(dtype)), dtype}};
}

/// The type in which a result is made.
DType working_type(OpReader& op) {
  const DType dtype = element_type(op.integer("output_datatype", 1)).dtype();
  return dtype == DType::f64 ? dtype : DType::f32;
}

/// The sum of terms[k] · cos(k · angle), where the angle makes one turn over the window.
Results cosine_window(OpReader& op, const std::vector<double>& terms) {
  const Dim size = read_size(op, "size", 0);
  const DType dtype = working_type(op);
  const Value period = dim_value(op.graph(), op.flag("periodic", true) ? size : size - 1);
  const Value turns = cast(iota(op.graph(), size), dtype) / cast(period, dtype);
  Value sum = scalar_like(turns, terms[0]);
  for (size_t k = 1; k < terms.size(); ++k) {
    sum = sum + apply(Fn::cos, turns * (2 * std::numbers::pi * static_cast<double>(k))) * terms[k];
  }
  return as_output_type(op, sum);
}

Results import_hamming_window(OpReader& op) {
  if (op.opset() < 29) return cosine_window(op, {25.0 / 46, -21.0 / 46});
  return cosine_window(op, {op.real("alpha", 0.54F), -op.real("beta", 0.46F)});
}

/// Each column is a triangle over three neighbouring edges, which are evenly spaced in mels and
/// then rounded down to whole bins.
Results import_mel_weight_matrix(OpReader& op) {
  Graph& graph = op.graph();
  const Dim bands = read_size(op, "num_mel_bins", 0);
  const Dim length = read_size(op, "dft_length", 1);
  const auto real = [](Value x) { return cast(x, DType::f64); };
  const auto input = [&](size_t index) { return real(reshape(op.input(index), {})); };
  // The scale's factor of 2595 / ln 10 cancels.
  const auto mels = [](Value hertz) { return apply(Fn::log1p, hertz / 700); };
  const Value lowest = mels(input(3));
  const Value step = (mels(input(4)) - lowest) / real(dim_value(graph, bands + 2));
  const Value hertz = apply(Fn::expm1, real(iota(graph, bands + 2)) * step + lowest) * 700;
  const Value edges = cast(apply(Fn::floor, hertz * real(dim_value(graph, length + 1)) / input(2)),
                           working_type(op));

  const Value bins = cast(unsqueeze(iota(graph, floor_div(length, 2) + 1), {1}), edges.dtype());
  const Value peak = narrow(edges, 0, 1, bands);
  const Value left = narrow(edges, 0, 0, bands);
  const Value right = narrow(edges, 0, 2, bands);
  // A side without width gives -∞, and so 0.
  const Value sides = relu(select(apply(Fn::less, bins, peak), (bins - left) / (peak - left),
                                  (right - bins) / (right - peak)));
  return as_output_type(op, select(apply(Fn::equal, bins, peak), scalar_like(bins, 1), sides));
}

constexpr Rule kSignalRules[] = {
    {"BlackmanWindow", [](OpReader& op) { return cosine_window(op, {0.42, -0.5, 0.08}); }},
    {"DFT", import_dft},
    {"HammingWindow", import_hamming_window},
    {"HannWindow", [](OpReader& op) { return cosine_window(op, {0.5, -0.5}); }},
    {"MelWeightMatrix", import_mel_weight_matrix},
    {"STFT", import_stft},
};

}  // namespace

std::span<const Rule> signal_rules() { return kSignalRules; }

}  // namespace pippin::importer::onnx
