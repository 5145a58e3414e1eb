#pragma once

#include "devices/cpu/kernels.h"
#include "devices/cpu/windows.h"

namespace pippin::cpu {

/// Some channels of the input, under a band of the result, copied so that a vector can span pixels.
///
/// Each channel becomes one padded plane for each *phase*, the position modulo the stride. A tap of
/// every window then lies at one distance from that window's place in a plane, whatever the
/// strides and dilations. Results are computed at those same places, with gaps between the lines.
class Planes {
 public:
  /// Everything here is in proportion to the rank, however large the sizes are.
  Planes(std::vector<WindowAxis> axes, const Place& input, Extents outputs, int64_t channels,
         int64_t fewest_bands);

  // Estimates for all the bands of one image's `channels`.
  double staging_cycles() const;
  double vectors() const;

  /// Makes the tables that the rest needs.
  void lay_out();

  /// Along the first spatial axis.
  int64_t band_count() const { return ceil_div(outputs_[0], band_); }
  Range band(int64_t index) const {
    return {index * band_, std::min((index + 1) * band_, outputs_[0])};
  }
  /// Of a band's places, by spatial axis.
  const Extents& strides() const { return strides_; }
  int64_t plane_floats() const { return plane_floats_; }
  int64_t staged_floats() const { return channels_ * element_count(phases_) * plane_floats_; }

  void stage(const KernelSet& kernels, const Frame& frame, int64_t image, int64_t first_channel,
             Range band, float* to) const;
  /// The arguments that describe a staged band.
  PlanarArgs describe(const float* staged, Range band) const;

 private:
  /// The spatial axis, or -1 for the channels, whose lines one copy takes together.
  int copied_axis() const;

  std::vector<WindowAxis> axes_;
  Place input_;
  Extents outputs_;
  int64_t channels_;
  Extents phases_;
  Extents box_;  // The shape of a plane.
  int64_t band_;

  Extents strides_;
  int64_t plane_floats_ = 0;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> starts_;
};

}  // namespace pippin::cpu
