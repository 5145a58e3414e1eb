#pragma once

#include <complex>
#include <functional>

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// exp(-2πi k / n).
std::complex<double> root_of_unity(int64_t k, int64_t n);

/// Whether a length is a product of the radices that there are passes for.
bool is_smooth(int64_t length);

/// One step of an FFT. It takes lines from memory into a panel, transforms them there, side by
/// side, and puts them back.
struct Sweep {
  /// [sheets, lines, points, parts]. What it lacks of the length, or of two parts, is read as zeros
  /// and is not written.
  struct Lines {
    Place place;
    int64_t longer = 0;  ///< So many lines, from the first, have one more point.
  };

  /// What each point of each line is multiplied by.
  struct Factors {
    std::function<std::complex<double>(int64_t line, int64_t point)> at;  ///< May be empty.
    bool differ_by_line = false;
  };

  Lines from;
  Lines to;
  int64_t length;  ///< It must be smooth.
  bool is_inverse;
  double scale = 1;
  Factors before{};
  Factors after{};
  /// Whether a signal's points are really pairs of real samples. Its spectrum is then theirs, and
  /// has one more point.
  bool is_paired = false;
};

Step sweep_step(const Machine& machine, const Sweep& sweep);

}  // namespace pippin::cpu
