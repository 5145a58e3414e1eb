#pragma once

// Conv and pooling whose vectors span pixels rather than channels. That suits few channels, small
// groups, and data that comes and goes channels-first. Layouts are known only at bind, so each
// function weighs its cost then, and returns false if the channels-last kernel is to run instead.

#include "devices/cpu/kernels.h"
#include "devices/cpu/windows.h"

namespace pippin::cpu {

bool bind_planar_conv(const Binding& binding);
bool bind_planar_pool(const Binding& binding);

/// A conv or a pool, as far as that choice goes.
struct SlidingLayer {
  SlidingLayer(Binder& binder, Value node, const Sliding& sliding, const Extents& window,
               int64_t groups, bool is_channelwise);

  /// In each group.
  int64_t inputs() const { return input.shape()[1] / groups; }
  int64_t outputs() const { return result[1] / groups; }
  /// The elements under all the windows of all the outputs.
  double taps() const;

  /// Places the result, and says whether the planar kernel is to write it. `cycles(is_planar)` is
  /// that kernel's estimate, given whether the result's pixels are consecutive.
  bool claim(Binder& binder, Value value, const std::function<double(bool)>& cycles) const;

  Place input;
  Extents result;
  std::vector<WindowAxis> axes;
  int64_t groups;
  bool is_channelwise;  ///< Whether the other kernel gives each lane a channel of its own.
};

}  // namespace pippin::cpu
