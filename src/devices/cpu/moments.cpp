// A group norm's statistics, or the sums that its gradient needs, in one pass over memory. Each
// channel is summed in pieces that are read a second time from the cache, for the deviations from
// their own means. A second step, in f64, joins the pieces.

#include "ops/moments.h"

#include "devices/cpu/gradient_kernels.h"
#include "ops/sliding.h"

namespace pippin::cpu {
namespace {

/// So many additions in a row keep the error of an f32 sum near 1e-6.
constexpr int64_t kLongestSum = 256;
/// A task's elements stay in L2.
constexpr int64_t kSummedInATask = 64 << 10;
/// Shorter runs of pixels are not worth a piece each.
constexpr int64_t kShortestRun = 32;

bool is_across_channels(const Place& planes) { return planes.strides()[1] == 1; }

/// The place in this shape, if then either the channels or the pixels are consecutive.
std::optional<Place> laid_as(Place place, const Extents& shape) {
  auto strides = reshaped_strides(place.shape(), place.strides(), shape);
  if (!strides || ((*strides)[1] != 1 && (*strides)[3] != 1)) return std::nullopt;
  // The leaf goes across the channels if their stride is 1, which a single one had better not do.
  if (shape[1] == 1 && (*strides)[3] == 1) (*strides)[1] = 0;
  place.layout.shape = shape;
  place.layout.strides = *strides;
  return place;
}

Place copied_as(Binder& binder, const Place& place, const Extents& shape, bool across_channels) {
  const auto rank = static_cast<int>(place.shape().size());
  Place copy = binder.allocate(DType::f32, place.shape(),
                               across_channels ? channels_last(rank) : all_axes(rank));
  binder.copy(place, copy);
  copy.layout = {shape, dense_strides(shape, across_channels ? channels_last(4) : all_axes(4))};
  return copy;
}

/// As [batch, channels, runs, pixels]. A batch norm's planes are runs, if the channels are first.
Place as_planes(Binder& binder, Value x) {
  const Place place = binder.read(x);
  const Extents& shape = place.shape();
  const Extents one_run{shape[0], shape[1], 1, element_count(spatial(shape))};
  if (const auto planes = laid_as(place, one_run)) return *planes;
  if (x.rank() > 3 && one_run[3] >= shape[2] * kShortestRun) {
    const Extents runs{shape[0], shape[1], shape[2], element_count(trailing(shape, 3))};
    if (const auto planes = laid_as(place, runs)) return *planes;
  }
  return copied_as(binder, place, one_run, /*across_channels=*/true);
}

Place as_planes_like(Binder& binder, Value dy, const Place& like) {
  const Place place = binder.read(dy);
  const auto planes = laid_as(place, like.shape());
  if (planes && planes->strides()[is_across_channels(like) ? 1 : 3] == 1) return *planes;
  return copied_as(binder, place, like.shape(), is_across_channels(like));
}

/// The leaf's three rows for each piece, as [batch, pieces, 3, channels].
struct Pieces {
  Place sums;
  int64_t run;     // Its pixels.
  int64_t in_run;  // Its pieces.

  int64_t count() const { return sums.shape()[1]; }
  int64_t channels() const { return sums.shape()[3]; }
  Range pixels(int64_t piece) const { return even_part(run, in_run, piece % in_run); }
  const float* first(const Frame& frame, int64_t image, int64_t channel) const {
    return frame.floats(sums) + image * sums.strides()[0] + channel;
  }
};

/// `in` is the planes of x, and perhaps those of its weights.
Pieces sum_pieces(const Binding& binding, std::string_view name, const std::vector<Place>& in) {
  const Extents planes = in[0].shape();
  const int64_t channels = planes[1];
  const int64_t piece_pixels = is_across_channels(in[0]) ? kLongestSum : kLongestSum * kMaxLanes;
  const int64_t in_run = std::max<int64_t>(ceil_div(planes[3], piece_pixels), 1);
  const int64_t width = kSummedInATask / piece_pixels;
  const Extents tasks{planes[0], planes[2] * in_run, ceil_div(channels, width)};
  const Pieces pieces{
      binding.binder.allocate(DType::f32, {planes[0], tasks[1], 3, channels}, all_axes(4)),
      planes[3], in_run};
  Step step = binding.machine.step(
      name, element_count(tasks), element_count(planes) / 4, 0,
      [=, leaf = binding.machine.kernels.moments](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const Extents at = index_of(*task, tasks);
          const Range pixels = pieces.pixels(at[1]);
          const int64_t first = at[2] * width;
          const int64_t to = offset_of({at[0], at[1], 0, first}, pieces.sums.strides());
          LoopArgs args{{frame.floats(pieces.sums) + to, channels, 1},
                        {},
                        pixels.size(),
                        std::min(width, channels - first)};
          for (size_t i = 0; i < in.size(); ++i) {
            const Extents& strides = in[i].strides();
            const int64_t from = offset_of({at[0], first, at[1] / in_run, pixels.begin}, strides);
            args.in[i] = {frame.floats(in[i]) + from, strides[3], strides[1]};
          }
          leaf(args);
        }
      });
  step.flops = 4 * element_count(planes);
  binding.binder.add(std::move(step));
  return pieces;
}

/// The mean and the variance of a group.
std::pair<double, double> join(const float* sums, const Pieces& pieces, int64_t members) {
  const int64_t channels = pieces.channels();
  const double origin = sums[0];
  double deviations = 0;
  double squares = 0;
  double total = 0;
  for (int64_t piece = 0; piece < pieces.count(); ++piece, sums += 3 * channels) {
    const auto count = static_cast<double>(pieces.pixels(piece).size());
    for (int64_t c = 0; c < members; ++c, total += count) {
      const double shift = sums[c] - origin;
      deviations += sums[channels + c] + count * shift;
      squares += sums[2 * channels + c] + shift * (2 * sums[channels + c] + count * shift);
    }
  }
  const double offset = deviations / total;
  return {origin + offset, std::max(squares / total - offset * offset, 0.0)};
}

}  // namespace

void bind_moments(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Place out = binder.write_dense(node);
  if (out.byte_count() == 0) return;
  const Pieces pieces = sum_pieces(binding, "moments", {as_planes(binder, node.operand(0))});

  const Moments& op = *node.as<Moments>();
  const int64_t groups = op.groups.evaluate(binder.bindings());
  const int64_t members = pieces.channels() / groups;
  binder.add(binding.machine.step(
      "moments", out.shape()[1] * groups, 2 * element_count(pieces.sums.shape()), 0,
      [=, epsilon = op.epsilon](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const auto [mean, variance] =
              join(pieces.first(frame, *task / groups, *task % groups * members), pieces, members);
          const double rounded = static_cast<float>(mean);
          float* to = frame.floats(out) + *task * members;
          for (const double row :
               {rounded, mean - rounded, 1 / std::sqrt(variance + epsilon), variance}) {
            std::fill_n(std::exchange(to, to + out.strides()[0]), members, static_cast<float>(row));
          }
        }
      }));
}

void bind_channel_sums(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Place out = binder.write_dense(node);
  if (out.byte_count() == 0) return;
  const Place centres = binder.read_dense(node.operand(2));
  const Place x = as_planes(binder, node.operand(0));
  const Pieces pieces =
      sum_pieces(binding, "channel_sums", {x, as_planes_like(binder, node.operand(1), x)});

  const int64_t channels = pieces.channels();
  binder.add(binding.machine.step(
      "channel_sums", out.strides()[0], element_count(pieces.sums.shape()), 0,
      [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const double centre = load_unaligned<float>(frame.at(centres), *task);
          const float* sums = pieces.first(frame, *task / channels, *task % channels);
          double total = 0;
          double products = 0;
          for (int64_t piece = 0; pieces.run > 0 && piece < pieces.count(); ++piece) {
            total += sums[channels];
            products += sums[2 * channels] + (sums[0] - centre) * sums[channels];
            sums += 3 * channels;
          }
          frame.floats(out)[*task] = static_cast<float>(total);
          frame.floats(out)[*task + out.strides()[0]] = static_cast<float>(products);
        }
      }));
}

}  // namespace pippin::cpu
