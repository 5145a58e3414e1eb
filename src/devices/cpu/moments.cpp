// A group norm's statistics, in one pass over memory. Each channel is summed in pieces that are
// read a second time from the cache, for the deviations from their own means. A second step, in
// f64, joins the pieces of each group.

#include "ops/moments.h"

#include "devices/cpu/kernels.h"
#include "ops/sliding.h"

namespace pippin::cpu {
namespace {

/// So many additions in a row keep the error of an f32 sum near 1e-6.
constexpr int64_t kLongestSum = 256;
/// A task's elements stay in L2.
constexpr int64_t kTaskFloats = 64 << 10;

/// As [batch, channels, pixels], with either the channels or the pixels consecutive.
Place as_planes(Binder& binder, Value x) {
  Place place = binder.read(x);
  const Extents shape{place.shape()[0], place.shape()[1], element_count(spatial(place.shape()))};
  auto strides = reshaped_strides(place.shape(), place.strides(), shape);
  if (!strides || ((*strides)[1] != 1 && (*strides)[2] != 1)) {
    const Place copy = binder.allocate(DType::f32, place.shape(), channels_last(x.rank()));
    binder.copy(std::exchange(place, copy), copy);
    strides = dense_strides(shape, channels_last(3));
  }
  place.layout.shape = shape;
  place.layout.strides = *strides;
  // The leaf goes across the channels if their stride is 1, which a single one had better not do.
  if (shape[1] == 1 && (*strides)[2] == 1) place.layout.strides[1] = 0;
  return place;
}

/// The mean and the variance of a group, whose pieces are [pieces, 3, channels].
std::pair<double, double> join(const float* sums, const Extents& planes, int64_t pieces,
                               int64_t members) {
  const int64_t channels = planes[1];
  const double origin = sums[0];
  double deviations = 0;
  double squares = 0;
  for (int64_t piece = 0; piece < pieces; ++piece, sums += 3 * channels) {
    const auto count = static_cast<double>(even_part(planes[2], pieces, piece).size());
    for (int64_t c = 0; c < members; ++c) {
      const double shift = sums[c] - origin;
      deviations += sums[channels + c] + count * shift;
      squares += sums[2 * channels + c] + shift * (2 * sums[channels + c] + count * shift);
    }
  }
  const auto count = static_cast<double>(planes[2] * members);
  const double offset = deviations / count;
  return {origin + offset, std::max(squares / count - offset * offset, 0.0)};
}

}  // namespace

void bind_moments(const Binding& binding) {
  const Machine& machine = binding.machine;
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Place out = binder.write_dense(node);
  if (out.byte_count() == 0) return;
  const Place in = as_planes(binder, node.operand(0));

  const Extents planes = in.shape();
  const int64_t channels = planes[1];
  const int64_t piece_pixels = in.strides()[1] == 1 ? kLongestSum : kLongestSum * kMaxLanes;
  const int64_t pieces = std::max<int64_t>(ceil_div(planes[2], piece_pixels), 1);
  const int64_t width = kTaskFloats / piece_pixels;
  const Extents tasks{planes[0], pieces, ceil_div(channels, width)};
  const Place sums = binder.allocate(DType::f32, {planes[0], pieces, 3, channels}, all_axes(4));
  const auto floats = [](const Frame& frame, const Place& place) {
    return reinterpret_cast<float*>(frame.at(place));
  };
  Step step = machine.step(
      "moments", element_count(tasks), element_count(planes) / 4, 0,
      [=, leaf = machine.kernels.moments](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const Extents at = index_of(*task, tasks);
          const Range pixels = even_part(planes[2], pieces, at[1]);
          const int64_t first = at[2] * width;
          leaf({{floats(frame, sums) + offset_of({at[0], at[1], 0, first}, sums.strides()),
                 channels, 1},
                {{floats(frame, in) + offset_of({at[0], first, pixels.begin}, in.strides()),
                  in.strides()[2], in.strides()[1]}},
                pixels.size(),
                std::min(width, channels - first)});
        }
      });
  step.flops = 4 * element_count(planes);
  binder.add(std::move(step));

  const Moments& op = *node.as<Moments>();
  const int64_t groups = op.groups.evaluate(binder.bindings());
  const int64_t members = channels / groups;
  binder.add(machine.step(
      "moments", planes[0] * groups, 2 * element_count(sums.shape()), 0,
      [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const float* first =
              floats(frame, sums) + *task / groups * sums.strides()[0] + *task % groups * members;
          const auto [mean, variance] = join(first, planes, pieces, members);
          float* to = floats(frame, out) + *task * members;
          for (const float result : op.from(mean, variance)) {
            std::fill_n(std::exchange(to, to + out.strides()[0]), members, result);
          }
        }
      }));
}

}  // namespace pippin::cpu
