#pragma once

// Fourier transforms of traced arrays, as in the array API standard. There is no complex type: a
// complex array is a real one with one more axis, the last, which holds the real and the imaginary
// part. `axis` does not count that one.

#include <optional>

#include "pippin/array.h"

namespace pippin {

/// Which direction divides by the length. With `ortho`, both divide by its root.
enum class FftNorm : uint8_t { backward, ortho, forward };

struct FftOptions {
  /// The signal's length. The input is cut, or extended with zeros, to fit it.
  std::optional<int64_t> n{};
  int64_t axis = -1;
  FftNorm norm = FftNorm::backward;
};

// The function is traced again for another size of `axis`.

PIPPIN_API Array fft(const Array& x, const FftOptions& options = {});
PIPPIN_API Array ifft(const Array& x, const FftOptions& options = {});
/// From a real signal to the first n / 2 + 1 points of its spectrum.
PIPPIN_API Array rfft(const Array& x, const FftOptions& options = {});
/// The way back. By default, n is even.
PIPPIN_API Array irfft(const Array& x, const FftOptions& options = {});

}  // namespace pippin
