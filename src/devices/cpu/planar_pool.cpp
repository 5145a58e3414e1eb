// Pooling is separable. Whole lines of the input are first folded into one row for each line of the
// result, with their pixels in the place of channels. Then all of a task's rows, end to end, are
// folded along their length at every position, and the strides pick from that.

#include "devices/cpu/loops.h"
#include "devices/cpu/planar.h"

namespace pippin::cpu {
namespace {

/// Floats in a task's rows, which stay in L1 in two forms.
constexpr int64_t kTaskFloats = 3072;

WindowAxis unmoving(int64_t size) { return {size, 1, 1, 1, 0, 0}; }

/// A *sheet* is a matrix of the last two axes. A task is the same block of a few sheets.
struct PlanarPool {
  const KernelSet& kernels;
  Pool::Kind kind;
  Place in;
  Place out;
  std::vector<WindowAxis> axes;  // For every axis, the batch and the channels too.
  int threads;

  size_t rank = axes.size();
  WindowAxis down = axes[rank - 2];
  WindowAxis across = axes[rank - 1];
  Extents sheets = leading(out.shape(), -2);
  int64_t height = out.shape()[rank - 2];
  int64_t width = out.shape()[rank - 1];

  int64_t floats =
      std::min(kTaskFloats,
               ceil_div(element_count(leading(out.shape(), -1)) * width * across.step, threads));
  int64_t pieces = std::min(width, ceil_div(width* across.step, floats));
  int64_t longest = extent_of(across, ceil_div(width, pieces));
  // The part of a row that is not padding is written in whole vectors.
  int64_t pitch = std::max(longest, std::min(across.before, longest) +
                                        round_up(std::min(across.size, longest), kMaxLanes));
  int64_t bands = ceil_div(height, round_up(ceil_div(floats, pitch), pitch > floats / 4 ? 1 : 8));
  int64_t band_rows = ceil_div(height, bands);
  int64_t stack = std::max<int64_t>(floats / (band_rows * pitch), 1);  // Sheets in a task.
  std::vector<float> line_counts = pool_divisors(kind, {&down, 1}, {height});
  std::vector<float> column_counts = pool_divisors(kind, {&across, 1}, {width});

  ScratchPlan plan{};
  ScratchPlan::Array<WindowLine> lines = plan.add<WindowLine>(most_lines({axes.data(), rank - 2}));
  // The windows at the last positions run past the end.
  ScratchPlan::Array<float> rows = plan.add<float>((stack * band_rows + 1) * pitch);
  ScratchPlan::Array<float> totals = plan.add<float>(stack * band_rows * pitch + kMaxLanes);
  ScratchPlan::Array<float> divisors = plan.add<float>(band_rows * (pitch + 1));

  int64_t task_count() const { return ceil_div(element_count(sheets), stack) * bands * pieces; }
  Slide slide() const { return kernels.slide(kind == Pool::Kind::max ? Fold::max : Fold::sum); }

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const Range xs = even_part(width, pieces, *task % pieces);
      const Range ys = even_part(height, bands, *task / pieces % bands);
      const int64_t first = *task / pieces / bands * stack;
      const int64_t count = std::min(stack, element_count(sheets) - first);
      const int64_t spacing = ys.size() * pitch;

      Extents sheet = index_of(first, sheets);
      for (int64_t i = 0; i < count; ++i, advance(sheet, sheets)) {
        fold_down(frame, scratch, sheet, ys, xs, rows.in(scratch) + i * spacing);
      }
      const WindowLine all{rows.in(scratch), nullptr};
      slide()({.lines = &all,
               .line_count = 1,
               .axis = {pitch, across.window, 1, across.dilation, 0, 0},
               .pitch = 1,
               .pixels = 1,
               .columns = count * spacing,
               .out = totals.in(scratch)});
      sheet = index_of(first, sheets);
      for (int64_t i = 0; i < count; ++i, advance(sheet, sheets)) {
        pick(frame, scratch, sheet, ys, xs, totals.in(scratch) + i * spacing);
      }
    }
  }

  void fold_down(const Frame& frame, std::byte* scratch, const Extents& sheet, Range ys, Range xs,
                 float* to) const {
    const int64_t start = xs.begin * across.step - across.before;
    const int64_t length = extent_of(across, xs.size());
    const int64_t left = std::clamp<int64_t>(-start, 0, length);
    const int64_t right = std::clamp(across.size - start, left, length);
    const auto* origin = frame.floats(in);
    int64_t line_count = 0;
    for_each_line({axes.data(), rank - 2}, sheet, [&](const Extents& position, const Extents&) {
      lines.in(scratch)[line_count++] = {
          origin + offset_of(position, in.strides()) + (left < right ? start + left : 0), nullptr};
    });
    slide()({.lines = lines.in(scratch),
             .line_count = line_count,
             .axis = down,
             .pitch = in.strides()[rank - 2],
             .first_pixel = ys.begin,
             .pixels = ys.size(),
             .columns = right - left,
             .out = to + left,
             .out_pitch = pitch});
    const float padding = kind == Pool::Kind::max ? -INFINITY : 0;
    for (int64_t y = 0; y < ys.size(); ++y, to += pitch) {
      std::fill(to, to + left, padding);
      std::fill(to + right, to + length, padding);
    }
  }

  void pick(const Frame& frame, std::byte* scratch, const Extents& sheet, Range ys, Range xs,
            float* folded) const {
    const Block to{frame.floats(out) + offset_of(sheet, out.strides()) +
                       ys.begin * out.strides()[rank - 2] + xs.begin,
                   out.strides()[rank - 2], 1};
    Block sums{folded, pitch, across.step};
    if (kind == Pool::Kind::max || across.step > 1) {
      copy_block(kernels, DType::f32, sums, to, ys.size(), xs.size());
      sums = to;
    }
    if (kind == Pool::Kind::max) return;

    float outer = 1;
    for (size_t a = 2; a < sheet.size(); ++a) {
      outer *= static_cast<float>(
          Windows::taps(axes[a], sheet[a], kind == Pool::Kind::padded_average).size());
    }
    float* factors = divisors.in(scratch) + band_rows * pitch;
    for (int64_t y = 0; y < ys.size(); ++y) factors[y] = outer * line_counts[ys.begin + y];
    const Block counts{divisors.in(scratch), pitch, 1};
    kernels.apply(Fn::mul, DType::f32)(
        {counts,
         {{const_cast<float*>(&column_counts[xs.begin]), 0, 1}, {factors, 1, 0}},
         ys.size(),
         xs.size()});
    kernels.apply(Fn::div, DType::f32)({to, {sums, counts}, ys.size(), xs.size()});
  }
};

/// An estimate, as for `channels_last_cycles`.
double planar_cycles(const SlidingLayer& layer) {
  const WindowAxis& across = layer.axes.back();
  const auto lines = static_cast<double>(element_count(leading(layer.result, -1)));
  const double sheets =
      layer.axes.size() == 1 ? 0 : lines / static_cast<double>(layer.result[layer.axes.size()]);
  const auto vectors =
      static_cast<double>(ceil_div(extent_of(across, layer.result.back()), kMaxLanes));
  const auto taps =
      static_cast<double>(most_lines({layer.axes.data(), layer.axes.size() - 1}) + across.window);
  return 300 * sheets +
         lines * (15 + vectors * (1.6 * taps + 6) +
                  static_cast<double>(layer.result.back()) * (across.step > 2 ? 1 : 0.3));
}

}  // namespace

bool bind_planar_pool(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Pool& op = *node.as<Pool>();
  const SlidingLayer layer(binder, node, op.sliding, op.window, binder.shape_of(node)[1], true);
  const auto cycles = [&](bool is_planar) {
    return is_planar && layer.input.strides().back() == 1 ? planar_cycles(layer) : INFINITY;
  };
  if (!layer.claim(binder, node, cycles)) return false;
  const Place out = binder.write(node, all_axes(node.rank()));

  std::vector<WindowAxis> axes{unmoving(layer.result[0]), unmoving(layer.result[1])};
  axes.insert(axes.end(), layer.axes.begin(), layer.axes.end());
  const PlanarPool kernel{machine.kernels, op.kind,        binder.read(node.operand(0)), out,
                          std::move(axes), machine.threads};
  Step step = machine.step("planar", kernel.task_count(), convert<int64_t>(cycles(true)),
                           kernel.plan.bytes(), kernel);
  step.flops = convert<int64_t>(layer.taps());
  binder.add(std::move(step));
  return true;
}

}  // namespace pippin::cpu
