// Fourier transforms of traced arrays.

#include "api/promotion.h"
#include "ops/fft.h"
#include "ops/views.h"
#include "pippin/fft.h"

namespace pippin {
namespace {

Array transformed(std::string_view name, Fft::Kind kind, const Array& x,
                  const FftOptions& options) {
  return record(name, {x}, [&] {
    const DType dtype = floating(promoted({x}));
    const bool is_real = kind == Fft::Kind::from_real;
    if (!is_real && (x.rank() == 0 || x.size(-1) != 2)) {
      throw Error("expected complex numbers, as a last axis of 2",
                  "stack the real and the imaginary parts, or use rfft for a real signal");
    }
    const Value pairs = is_real ? unsqueeze(value_as(x, dtype), {-1}) : value_as(x, dtype);
    const int rank = pairs.rank() - 1;
    check(options.axis >= -rank && options.axis < rank, "axis {} is out of range for rank {}",
          options.axis, rank);
    const int64_t axis = (options.axis + rank) % rank;

    // The length decides how a GPU goes about it, so it becomes a condition of the trace.
    const auto points = static_cast<int64_t>(x.size(axis));
    Shape shape = pairs.shape();
    shape[axis] = points;
    shape.back() = is_real ? 1 : 2;
    Fft op{kind, options.n.value_or(kind == Fft::Kind::to_real ? 2 * points - 2 : points)};
    if (options.norm == (op.is_inverse() ? FftNorm::backward : FftNorm::forward))
      op.divisor = Fft::Divisor::length;
    if (options.norm == FftNorm::ortho) op.divisor = Fft::Divisor::root_of_length;
    const Value y = fft(reshape(pairs, shape), axis, op);
    return rounded(kind == Fft::Kind::to_real ? squeeze(y, {-1}) : y, dtype);
  });
}

}  // namespace

Array fft(const Array& x, const FftOptions& options) {
  return transformed("fft", Fft::Kind::forward, x, options);
}
Array ifft(const Array& x, const FftOptions& options) {
  return transformed("ifft", Fft::Kind::inverse, x, options);
}
Array rfft(const Array& x, const FftOptions& options) {
  return transformed("rfft", Fft::Kind::from_real, x, options);
}
Array irfft(const Array& x, const FftOptions& options) {
  return transformed("irfft", Fft::Kind::to_real, x, options);
}

}  // namespace pippin
