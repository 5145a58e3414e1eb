// The loop of a gated delta net. A task takes a band of one state's rows through all the tokens,
// and that band stays in L1 meanwhile.

#include "devices/cpu/delta_rule.h"

#include "devices/cpu/loops.h"
#include "devices/cpu/matvec_args.h"
#include "ops/delta_rule.h"

namespace pippin::cpu {
namespace {

using enum DeltaRule::Operand;

/// 16 KB, with the usual 128 columns.
constexpr int64_t kStateRows = 32;

struct DeltaKernel {
  const KernelSet& kernels;
  std::vector<Place> operands;  // All dense.
  Place result;
  int64_t kept;

  DeltaRule::Sizes sizes{operands[v].shape(), operands[k].shape()};
  int64_t bands = ceil_div(sizes.rows, kStateRows);
  int64_t pitch = round_up(sizes.columns, kMaxLanes);
  Loop multiply = apply_loop(kernels, Fn::mul, DType::f32);
  Dot dot = kernels.dot(DType::f32);

  ScratchPlan plan{};
  ScratchPlan::Array<float> band = plan.add<float>(checked_mul(kStateRows, pitch));
  ScratchPlan::Array<float> key = plan.add<float>(pitch);
  /// One number for each row of the band, and the address of each.
  ScratchPlan::Array<float> column = plan.add<float>(kStateRows);
  ScratchPlan::Array<const float*> column_table = plan.add<const float*>(kStateRows);

  int64_t task_count() const { return sizes.sequences * sizes.heads * bands; }

  static float* at(const Frame& frame, const Place& place, int64_t offset) {
    return frame.floats(place) + offset;
  }

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    for (int64_t i = 0; i < kStateRows; ++i) column_table.in(scratch)[i] = column.in(scratch) + i;
    const Block held{band.in(scratch), pitch, 1};
    while (const auto task = own.next()) {
      const int64_t head = *task / bands;
      const Range rows = even_part(sizes.rows, bands, *task % bands);
      const auto band_in = [&](const Place& place, int64_t matrix) {
        return Block{at(frame, place, matrix + rows.begin * sizes.columns), sizes.columns, 1};
      };
      const auto copy = [&](const Block& from, const Block& to) {
        copy_block(kernels, DType::f32, from, to, rows.size(), sizes.columns);
      };
      copy(band_in(operands[state], head * sizes.rows * sizes.columns), held);
      for (int64_t back = sizes.tokens; back >= 0; --back) {
        if (back < kept) copy(held, band_in(result, sizes.state_at(head, back)));
        if (back > 0) advance(frame, scratch, sizes.step(head, sizes.tokens - back), rows);
      }
    }
  }

  void advance(const Frame& frame, std::byte* scratch, int64_t step, Range rows) const {
    const auto own = [&](DeltaRule::Operand operand) {
      return at(frame, operands[operand], step * sizes.columns);
    };
    const Block held{band.in(scratch), pitch, 1};
    multiply({held, {held, {own(decay), 0, 1}}, rows.size(), sizes.columns});

    float* deltas = band_times(scratch, rows, own(k));
    const float* values = at(frame, operands[v], step * sizes.rows + rows.begin);
    const auto rate = load_unaligned<float>(frame.at(operands[beta]), step);
    for (int64_t i = 0; i < rows.size(); ++i)
      deltas[i] = rate * (load_unaligned<float>(values, i) - deltas[i]);

    std::memcpy(key.in(scratch), own(k), sizes.columns * sizeof(float));  // A tile reads past it.
    dot({.rows = column_table.in(scratch),
         .row_count = rows.size(),
         .taps = &kOneTap,
         .tap_count = 1,
         .depth = 1,
         .weights = key.in(scratch),
         .weight_pitch = pitch,
         .columns = sizes.columns,
         .out = band.in(scratch),
         .out_pitch = pitch,
         .accumulate = true});
    std::memcpy(at(frame, result, step * sizes.rows + rows.begin),
                band_times(scratch, rows, own(q)), rows.size() * sizeof(float));
  }

  /// Returns `column`.
  float* band_times(std::byte* scratch, Range rows, const float* vector) const {
    kernels.matvec({.rows = &vector,
                    .row_count = 1,
                    .depth = sizes.columns,
                    .weights = band.in(scratch),
                    .depth_stride = 1,
                    .column_stride = pitch,
                    .columns = rows.size(),
                    .out = column.in(scratch),
                    .out_pitch = kStateRows});
    return column.in(scratch);
  }
};

}  // namespace

void bind_delta_rule(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  std::vector<Place> operands;
  for (const Value operand : node->operands) operands.push_back(binder.read_dense(operand));
  const DeltaKernel kernel{machine.kernels, operands, binder.write_dense(node),
                           node.as<DeltaRule>()->kept};
  if (kernel.task_count() == 0) return;

  const int64_t flops =
      checked_mul(element_count(operands[v].shape()), DeltaRule::kFlops * kernel.sizes.columns);
  Step step =
      machine.step("delta_rule", kernel.task_count(), flops / 16, kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
