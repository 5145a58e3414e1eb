#include "devices/cpu/planes.h"

#include <cstring>
#include <numeric>

#include "devices/cpu/loops.h"

namespace pippin::cpu {
namespace {

/// A band's staged input should stay in L2, and one channel's results in L1.
constexpr double kStagedFloats = 48 << 10;
constexpr double kPlaneFloats = 2048;
/// Fewer results than this leave too much of the last tile unused.
constexpr double kFewestPixels = 256;

double product(const Extents& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0,
                         [](double all, int64_t size) { return all * static_cast<double>(size); });
}

/// How far beyond its own place the last tap of a window lies.
int64_t halo(const WindowAxis& axis) { return (axis.window - 1) * axis.dilation / axis.step; }

}  // namespace

Planes::Planes(std::vector<WindowAxis> axes, const Place& input, Extents outputs, int64_t channels,
               int64_t fewest_bands)
    : axes_(std::move(axes)), input_(input), outputs_(outputs), channels_(channels) {
  for (size_t a = 0; a < axes_.size(); ++a) {
    const WindowAxis& axis = axes_[a];
    phases_.push_back(std::min(axis.window, axis.step / std::gcd(axis.step, axis.dilation)));
    box_.push_back(outputs_[a] + halo(axis));
  }
  const double line = product(trailing(box_, 1));
  const double fitting =
      std::min(kPlaneFloats, kStagedFloats / (static_cast<double>(channels) * product(phases_))) /
      line;
  const double shared = static_cast<double>(ceil_div(outputs_[0], fewest_bands));
  const double lines =
      std::max({std::min(std::max(fitting, static_cast<double>(halo(axes_[0]))), shared),
                kFewestPixels / line, 1.0});
  band_ = ceil_div(outputs_[0], ceil_div(outputs_[0], convert<int64_t>(std::ceil(lines))));
  if (axes_.size() == 1) band_ = std::min(round_up(band_, 4 * kMaxLanes), outputs_[0]);
  box_[0] = band_ + halo(axes_[0]);
}

int Planes::copied_axis() const {
  return input_.strides()[1] == 1 && channels_ > 1 ? -1 : static_cast<int>(axes_.size()) - 2;
}

double Planes::staging_cycles() const {
  const int64_t step = axes_.back().step * input_.strides().back();
  const bool is_crossed = input_.strides()[1] == 1 && channels_ >= 4;
  const double per_element = step == 1 ? 0.3 : step == 2 ? 0.5 : is_crossed ? 0.8 : 1.5;
  const double elements = static_cast<double>(channels_) * product(box_);
  const double lines = elements / static_cast<double>(box_.back());
  const double copies =
      lines / static_cast<double>(copied_axis() < 0 ? channels_ : box_[copied_axis()]);
  return static_cast<double>(band_count()) * product(phases_) *
         (per_element * elements + 10 * lines + 40 * copies + 150);
}

double Planes::vectors() const {
  // They run on through the gaps between lines, or start afresh on each.
  const double per_line = static_cast<double>(
      axes_.size() == 1 ? outputs_[0] + 1
                        : std::min(box_.back(), round_up(outputs_.back(), kMaxLanes)));
  constexpr double kUnusedInLastTile = 3;
  return product(leading(outputs_, -1)) * per_line / kMaxLanes +
         kUnusedInLastTile * static_cast<double>(band_count());
}

void Planes::lay_out() {
  strides_ = dense_strides(box_);
  // The last vector may reach past the end. An odd number of cache lines spreads planes over the
  // sets.
  plane_floats_ = ((ceil_div(element_count(box_), kMaxLanes) + 1) | 1) * kMaxLanes;

  Extents window;
  for (const WindowAxis& axis : axes_) window.push_back(axis.window);
  const Extents phase_strides = dense_strides(phases_);
  for_each_index(window, [&](const Extents& tap) {
    int64_t offset = 0;
    for (size_t a = 0; a < axes_.size(); ++a) {
      offset += tap[a] % phases_[a] * phase_strides[a] * plane_floats_ +
                tap[a] * axes_[a].dilation / axes_[a].step * strides_[a];
    }
    for (int64_t channel = 0; channel < channels_; ++channel) {
      offsets_.push_back(offset + channel * element_count(phases_) * plane_floats_);
    }
  });

  Extents results = outputs_;
  results[0] = band_;
  int64_t covered = 0;
  for_each_index(leading(results, -1), [&](const Extents& line) {
    const int64_t first = offset_of(line, strides_);
    for (covered = std::max(covered, first); covered < first + results.back();
         covered += kMaxLanes) {
      starts_.push_back(covered);
    }
  });
}

void Planes::stage(const KernelSet& kernels, const Frame& frame, int64_t image,
                   int64_t first_channel, Range band, float* to) const {
  const Extents& strides = input_.strides();
  const float* origin = frame.floats(input_) + image * strides[0] + first_channel * strides[1];
  const auto is_padded = [](const WindowAxis& axis) { return axis.before > 0 || axis.after > 0; };
  if (std::ranges::any_of(axes_, is_padded)) std::memset(to, 0, staged_floats() * sizeof(float));

  // These have an entry for the channels, and then one for each spatial axis.
  Extents from_strides{strides[1]};
  Extents to_strides{staged_floats() / channels_};
  for (size_t a = 0; a < axes_.size(); ++a) {
    from_strides.push_back(box_[a] > 1 ? strides[a + 2] * axes_[a].step : 0);
    to_strides.push_back(strides_[a]);
  }
  const size_t row_axis = copied_axis() + 1;
  Block source{nullptr, from_strides[row_axis], from_strides.back()};
  Block target{nullptr, to_strides[row_axis], 1};
  const Loop copy = copy_loop(kernels, DType::f32, source, target);

  for_each_index(phases_, [&](const Extents& phase) {
    Extents counts{channels_};
    int64_t from_offset = 0;
    int64_t to_offset = 0;
    for (size_t a = 0; a < axes_.size(); ++a) {
      // The phase's elements are the taps of one long window, dilated by the stride.
      const WindowAxis& axis = axes_[a];
      const int64_t first = (a == 0 ? band.begin * axis.step : 0) +
                            phase[a] * axis.dilation % axis.step - axis.before;
      const Range inside = Windows::taps({axis.size, box_[a], 1, axis.step, 0, 0}, first);
      counts.push_back(inside.size());
      from_offset += inside.size() > 0 ? (first + inside.begin * axis.step) * strides[a + 2] : 0;
      to_offset += inside.begin * strides_[a];
    }
    int64_t rows = std::exchange(counts[row_axis], 1);
    if (source.step == 1 && source.pitch == counts.back() && target.pitch == counts.back()) {
      counts[axes_.size()] *= std::exchange(rows, 1);
    }
    if (rows > 0 && counts.back() > 0) {
      for_each_index(leading(counts, -1), [&](const Extents& index) {
        source.data = const_cast<float*>(origin + from_offset + offset_of(index, from_strides));
        target.data = to + to_offset + offset_of(index, to_strides);
        copy({target, {source}, rows, counts.back()});
      });
    }
    to += plane_floats_;
  });
}

PlanarArgs Planes::describe(const float* staged, Range band) const {
  return {
      .planes = staged,
      .offsets = offsets_.data(),
      .depth = std::ssize(offsets_),
      .starts = starts_.data(),
      .run_count = std::ranges::lower_bound(starts_, band.size() * strides_[0]) - starts_.begin(),
      .out_pitch = plane_floats_};
}

}  // namespace pippin::cpu
