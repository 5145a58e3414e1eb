#include "devices/cpu/planar.h"

namespace pippin::cpu {
namespace {

/// The estimate to beat. Like the planar kernels' own, it is fitted to `bench.shapes` on Zen 4.
double channels_last_cycles(const SlidingLayer& layer, bool writes_channels_last) {
  const Extents& result = layer.result;
  const double pixels = static_cast<double>(element_count(result)) / static_cast<double>(result[1]);
  const int64_t lanes = layer.is_channelwise ? layer.groups : layer.outputs();
  const auto vectors =
      static_cast<double>(ceil_div(lanes, kMaxLanes) * (layer.is_channelwise ? 1 : layer.groups));
  const double depth = layer.is_channelwise
                           ? static_cast<double>(most_lines(layer.axes))
                           : layer.taps() / static_cast<double>(element_count(result));
  const double per_tap = lanes > kMaxLanes ? 1.1 : layer.is_channelwise ? 2.5 : 1.5;
  const auto transposing = [](const Extents& shape) {
    return static_cast<double>(element_count(shape)) * (shape[1] < 8 ? 1.5 : 0.9);
  };
  const bool reads_channels_last = layer.input.strides()[1] == 1 || layer.input.shape()[1] == 1;
  return pixels * (6 + vectors * (depth * per_tap + (lanes < kMaxLanes ? 12 : 6))) +
         (reads_channels_last ? 0 : transposing(layer.input.shape())) +
         (writes_channels_last ? 0 : transposing(result));
}

}  // namespace

SlidingLayer::SlidingLayer(Binder& binder, Value node, const Sliding& sliding,
                           const Extents& window, int64_t groups, bool is_channelwise)
    : input(binder.locate(node.operand(0))),
      result(binder.shape_of(node)),
      axes(window_axes(sliding, window, input.shape(), binder.bindings())),
      groups(groups),
      is_channelwise(is_channelwise) {}

double SlidingLayer::taps() const {
  double all = static_cast<double>(element_count(result)) * static_cast<double>(inputs());
  for (const WindowAxis& axis : axes) all *= static_cast<double>(axis.window);
  return all;
}

bool SlidingLayer::claim(Binder& binder, Value value,
                         const std::function<double(bool)>& cycles) const {
  if (element_count(result) == 0 || input.byte_count() == 0) return false;
  const auto is_faster = [&](bool is_planar, bool is_channels_last) {
    return cycles(is_planar) < channels_last_cycles(*this, is_channels_last);
  };
  // Where there is a choice, channels go last, as the next layer would want them, unless a task
  // would transpose only part of a vector of them.
  const bool is_thin = (is_channelwise ? result[1] : outputs()) < kMaxLanes;
  const bool stays_planar = is_thin && is_faster(true, true);
  const Place place = binder.place_result(
      value, stays_planar ? all_axes(value.rank()) : channels_last(value.rank()));
  return is_faster(place.strides().back() == 1, place.strides()[1] == 1);
}

}  // namespace pippin::cpu
