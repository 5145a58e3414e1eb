// A task is a band of one image, and up to 16 of one group's output channels.

#include "devices/cpu/depthwise.h"
#include "devices/cpu/loops.h"
#include "devices/cpu/planar.h"
#include "devices/cpu/planes.h"
#include "devices/cpu/product.h"

namespace pippin::cpu {
namespace {

int64_t chunks_of(const SlidingLayer& layer) { return ceil_div(layer.outputs(), kMaxLanes); }

Planes planes_of(const SlidingLayer& layer, int threads) {
  const int64_t wanted = threads == 1 ? 1 : threads * kTasksForEachThread;
  return {layer.axes, layer.input, spatial(layer.result), layer.inputs(),
          ceil_div(wanted, layer.result[0] * layer.groups)};
}

/// It is for one thread, so that the choice of a kernel doesn't depend on their number.
double planar_cycles(const SlidingLayer& layer, bool writes_planar) {
  const Planes planes = planes_of(layer, 1);
  const auto elements = static_cast<double>(element_count(layer.result));
  const auto outputs = static_cast<double>(layer.outputs());
  const double per_vector = layer.taps() / elements * std::max(1.15 * outputs, 1.8) + 4 * outputs;
  const double per_band = 600 + 100 * outputs;
  const double per_element = writes_planar ? 0.3 : layer.outputs() >= 4 ? 0.9 : 2;
  return static_cast<double>(layer.result[0] * layer.groups) *
             (planes.staging_cycles() + planes.vectors() * per_vector +
              static_cast<double>(planes.band_count()) * per_band) +
         elements * (per_element + 10 / static_cast<double>(layer.result.back()));
}

/// The weights as another kernel had them packed: a matrix of taps and inputs by outputs.
struct Panels {
  const std::byte* data;
  Packing packing;
  bool is_depthwise;

  /// For 16 outputs or fewer. Unless their rows are f32 and close together, they are copied to
  /// `room`.
  Block at(const KernelSet& kernels, int64_t group, int64_t output, float* room) const {
    auto* start = const_cast<std::byte*>(data);
    if (is_depthwise) return {reinterpret_cast<float*>(start) + group, packing.columns, 1};
    const int64_t strip = output / kStripColumns;
    const Block panel{start + packing.strip_offset(group, strip) +
                          output % kStripColumns * size_of(packing.dtype),
                      packing.strip_pitch(strip), 1};
    if (packing.dtype == DType::f32 && panel.pitch == kMaxLanes) return panel;
    const Block copy{room, kMaxLanes, 1};
    cast_loop(kernels, packing.dtype, DType::f32)({copy, {panel}, packing.depth, kMaxLanes});
    return copy;
  }
};

struct PlanarConv {
  const KernelSet& kernels;
  SlidingLayer layer;
  Planes planes;
  Panels panels;
  Axes order;  // Of the epilogue. Its last two axes are the rows and the columns of one run of it.
  TileProgram epilogue;

  // Threads share out bands before groups, whose channels may lie in the same cache lines.
  Extents tasks{layer.result[0], planes.band_count(), layer.groups, chunks_of(layer)};
  Extents row_strides = dense_strides(leading(permuted(layer.result, order), -1));
  ScratchPlan plan{};
  ScratchPlan::Array<float> staged = plan.add<float>(planes.staged_floats());
  ScratchPlan::Array<float> panel = plan.add<float>(panels.packing.depth * kMaxLanes);
  ScratchPlan::Array<float> sums =
      plan.add<float>(std::min(layer.outputs(), kMaxLanes) * planes.plane_floats());
  ScratchPlan::Array<std::byte> epilogue_scratch = plan.add<std::byte>(epilogue.scratch_bytes);

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    int64_t staged_block = -1;
    while (const auto task = own.next()) {
      const Extents index = index_of(*task, tasks);
      const int64_t image = index[0];
      const int64_t group = index[2];
      const Range band = planes.band(index[1]);
      const int64_t output = index[3] * kMaxLanes;
      if (std::exchange(staged_block, *task - index[3]) != *task - index[3]) {
        planes.stage(kernels, frame, image, group * layer.inputs(), band, staged.in(scratch));
      }
      const Block weights = panels.at(kernels, group, output, panel.in(scratch));
      PlanarArgs args = planes.describe(staged.in(scratch), band);
      args.weights = static_cast<const float*>(weights.data);
      args.weight_pitch = weights.pitch;
      args.outputs = std::min(layer.outputs() - output, kMaxLanes);
      args.out = sums.in(scratch);
      kernels.planar(args);
      finish(frame, scratch, {image, group * layer.outputs() + output, band.begin},
             {1, args.outputs, band.size()});
    }
  }

  /// Runs the epilogue on a box of the result, which is whole along the axes that are left out.
  void finish(const Frame& frame, std::byte* scratch, Extents corner, Extents sizes) const {
    Extents strides{0, planes.plane_floats(), planes.strides()[0]};
    for (size_t axis = sizes.size(); axis < layer.result.size(); ++axis) {
      corner.push_back(0);
      sizes.push_back(layer.result[axis]);
      strides.push_back(planes.strides()[axis - 2]);
    }
    sizes = permuted(sizes, order);
    strides = permuted(strides, order);
    const int64_t first_row = offset_of(leading(permuted(corner, order), -1), row_strides);
    for_each_index(leading(sizes, -2), [&](const Extents& outer) {
      const int64_t row = first_row + offset_of(outer, row_strides);
      epilogue.run(frame, epilogue_scratch.in(scratch), {row, row + sizes[sizes.size() - 2]},
                   {corner.back(), corner.back() + sizes.back()},
                   sums.in(scratch) + offset_of(outer, strides));
    });
  }
};

}  // namespace

bool bind_planar_conv(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value conv = fusion.anchors[0];
  const Conv& op = *conv.as<Conv>();
  const auto weights = packed.find(conv->id);
  if (weights == packed.end() || weights->second.compressed ||
      weights->second.packing.arithmetic != Arithmetic::f32)
    return false;
  const SlidingLayer layer(binder, conv, op.sliding, spatial(binder.shape_of(conv.operand(1))),
                           op.groups, is_depthwise(conv));
  const auto cycles = [&](bool is_planar) { return planar_cycles(layer, is_planar); };
  if (!layer.claim(binder, fusion.stores[0], cycles)) return false;

  binder.read(conv.operand(0));
  Planes planes = planes_of(layer, machine.threads);
  planes.lay_out();
  ProgramSetting setting = bind_epilogue(binding, all_axes(conv.rank()));
  // Rows of channels can be transposed to their place. Otherwise the rows are lines.
  const bool has_channel_rows =
      conv.rank() == 3 || (setting.stores[0].strides()[1] == 1 && layer.outputs() > 1);
  if (has_channel_rows)
    std::rotate(setting.order.begin() + 1, setting.order.begin() + 2, setting.order.end() - 1);
  setting.anchor_pitch =
      has_channel_rows ? planes.plane_floats() : planes.strides()[conv.rank() - 4];

  const Panels panels{weights->second.data.get(), weights->second.packing, layer.is_channelwise};
  const PlanarConv kernel{machine.kernels, layer,         std::move(planes),
                          panels,          setting.order, compile_program(fusion, setting)};
  Step step = machine.step("planar", element_count(kernel.tasks), convert<int64_t>(cycles(true)),
                           kernel.plan.bytes(), kernel);
  step.flops = convert<int64_t>(2 * layer.taps());
  binder.add(std::move(step));
  return true;
}

}  // namespace pippin::cpu
