#include "devices/cpu/matvec.h"

#include "devices/cpu/matvec_args.h"
#include "devices/cpu/product.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kMatvecRows = 16;
/// A packed strip would be mostly padding, and each dot product is worth adding up its lanes.
constexpr int64_t kFewColumns = 8;
constexpr int64_t kLeastDepthForFewColumns = 32;
constexpr int64_t kTaskRows = 64;
/// Weights that lie by rows are read in runs this long, a page of memory, if there are enough.
constexpr int64_t kLongestRun = 1024;

struct MatvecKernel {
  const KernelSet& kernels;
  Space rows;
  std::vector<Place> weights;  // For each anchor, broadcast to the result's batch.
  Extents batch;               // Empty if there is one matrix of weights.
  int64_t section_rows;        // That share a matrix.
  int64_t columns;
  int64_t width;  // Of a task.
  TileProgram epilogue;

  int64_t blocks = ceil_div(section_rows, kTaskRows);
  int64_t strips = ceil_div(columns, width);

  ScratchPlan plan{};
  ScratchPlan::Array<const float*> row_table = plan.add<const float*>(kTaskRows);
  ScratchPlan::Array<float> sums = plan.add<float>(epilogue.anchor_spacing * std::ssize(weights));
  ScratchPlan::Array<std::byte> epilogue_scratch = plan.add<std::byte>(epilogue.scratch_bytes);

  int64_t task_count() const { return element_count(batch) * blocks * strips; }

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const int64_t section = *task / strips / blocks;
      const int64_t first_row = *task / strips % blocks * kTaskRows;
      const int64_t first_column = *task % strips * width;
      const Range some_rows{section * section_rows + first_row,
                            section * section_rows + std::min(first_row + kTaskRows, section_rows)};
      const Range some_columns{first_column, std::min(first_column + width, columns)};
      rows.locate(frame.at(rows.accesses[0].origin), some_rows, row_table.in(scratch));

      float* out = sums.in(scratch);
      for (const Place& place : weights) {
        const Extents& strides = place.strides();
        const float* matrix = frame.floats(place) + offset_of(index_of(section, batch), strides);
        kernels.matvec({.rows = row_table.in(scratch),
                        .row_count = some_rows.size(),
                        .depth = rows.columns,
                        .weights = matrix + first_column * strides.back(),
                        .depth_stride = strides[strides.size() - 2],
                        .column_stride = strides.back(),
                        .columns = some_columns.size(),
                        .out = out,
                        .out_pitch = width});
        out += epilogue.anchor_spacing;
      }
      epilogue.run(frame, epilogue_scratch.in(scratch), some_rows, some_columns, sums.in(scratch));
    }
  }
};

/// The weights of a matmul, with consecutive elements along the depth or else along the columns.
Place read_weights(Binder& binder, Value matmul, bool along_depth) {
  const Value weights = matmul.operand(1);
  const int depth_axis = weights.rank() - 2;
  const Place place = along_depth ? binder.read_along(weights, depth_axis) : binder.read(weights);
  const bool is_usable = place.strides()[depth_axis] == 1 || place.strides().back() == 1;
  Extents shape = binder.shape_of(matmul);
  shape[shape.size() - 2] = place.shape()[depth_axis];
  return broadcast_place(is_usable ? place : binder.read_along(weights, depth_axis), shape);
}

}  // namespace

bool bind_matvec(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value matmul = fusion.anchors[0];
  const Extents shape = binder.shape_of(matmul);
  const int64_t depth = binder.shape_of(matmul.operand(0)).back();
  const auto is_packed = [&](Value anchor) { return binding.packed.contains(anchor->id); };
  if (element_count(shape) == 0 || depth < 2 || std::ranges::any_of(fusion.anchors, is_packed))
    return false;

  const bool is_batched = element_count(leading(binder.shape_of(matmul.operand(1)), -2)) > 1;
  const Extents batch = is_batched ? leading(shape, -2) : Extents();
  const int64_t sections = element_count(batch);
  const int64_t section_rows = element_count(leading(shape, -1)) / sections;
  const int64_t columns = shape.back();
  const bool is_narrow = columns <= kFewColumns && depth >= kLeastDepthForFewColumns;
  if (section_rows > kMatvecRows && !is_narrow) return false;

  Extents left_shape = leading(shape, -1);
  left_shape.push_back(depth);
  const Place left = broadcast_place(
      binder.read_along(matmul.operand(0), matmul.operand(0).rank() - 1), left_shape);
  std::vector<Place> weights;
  for (const Value anchor : fusion.anchors)
    weights.push_back(read_weights(binder, anchor, is_narrow));

  const bool lies_by_rows = weights[0].strides()[shape.size() - 2] != 1;
  const int64_t parts =
      round_up(ceil_div(columns, kLongestRun), ceil_div(machine.threads, sections));
  const int64_t width = round_up(
      lies_by_rows ? ceil_div(columns, parts) : std::min(columns, kStripColumns), kMaxLanes);
  ProgramSetting setting = bind_epilogue(binding, all_axes(shape.size()));
  setting.anchor_pitch = width;
  setting.anchor_spacing = std::min(section_rows, kTaskRows) * width;
  const MatvecKernel kernel{
      machine.kernels, Space(left_shape, {&left, 1}, false), weights, batch, section_rows, columns,
      width,           compile_program(fusion, setting)};

  const auto flops = convert<int64_t>(2.0 * static_cast<double>(element_count(shape)) *
                                      static_cast<double>(depth * std::ssize(weights)));
  Step step = machine.step("matvec", kernel.task_count(), flops / 16, kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
  return true;
}

}  // namespace pippin::cpu
