// Attention with a running softmax. A task is some of one head's queries. It takes the keys a block
// at a time, and holds scores for only a few queries against one block.

#include "ops/attention.h"

#include "devices/cpu/kernels.h"
#include "devices/cpu/loops.h"
#include "devices/cpu/space.h"

namespace pippin::cpu {
namespace {

/// At a head size of 64, a block's packed keys and values take 256 KB of L2.
constexpr int64_t kBlockKeys = 512;
/// Queries that share one packing of a block.
constexpr int64_t kTaskQueries = 384;
/// Queries whose scores are held at once.
constexpr int64_t kBandQueries = 24;
constexpr int64_t kOneTap = 0;

/// A matrix for each head.
struct Matrices {
  Matrices(const Place& place, const Extents& heads, int64_t rows, int64_t columns)
      : origin(place) {
    Extents shape = heads;
    shape.push_back(rows);
    shape.push_back(columns);
    strides = broadcast_strides(place.shape(), place.strides(), shape);
    pitch = strides[heads.size()];
    step = strides.back();
  }

  Block at(const Frame& frame, const Extents& head, int64_t row, int64_t column = 0) const {
    return {reinterpret_cast<float*>(frame.at(origin)) + offset_of(head, strides) + row * pitch +
                column * step,
            pitch, step};
  }

  Address origin;
  Extents strides;
  int64_t pitch;
  int64_t step;
};

struct AttentionKernel {
  const KernelSet& kernels;
  Extents heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  float scale;
  Matrices q;
  Matrices k;
  Matrices v;
  Matrices out;
  std::optional<Matrices> bias{};

  int64_t parts = 1;  // Of each head's queries.
  int64_t score_pitch = round_up(std::min(keys, kBlockKeys), kMaxLanes);
  int64_t value_pitch = round_up(value_size, kMaxLanes);
  int64_t most_queries = std::min(queries, kTaskQueries);

  ScratchPlan plan{};
  ScratchPlan::Array<float> packed_keys = plan.add<float>(checked_mul(key_size, score_pitch));
  ScratchPlan::Array<float> packed_values = plan.add<float>(checked_mul(value_pitch, score_pitch));
  ScratchPlan::Array<float> scores = plan.add<float>(kBandQueries * score_pitch);
  ScratchPlan::Array<float> results = plan.add<float>(checked_mul(most_queries, value_pitch));
  ScratchPlan::Array<float> peaks = plan.add<float>(most_queries);
  ScratchPlan::Array<const void*> wanted_lines = plan.add<const void*>(WantedLines::kCapacity);
  ScratchPlan::Array<float> totals = plan.add<float>(most_queries);

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const Extents head = index_of(*task / parts, heads);
      const Range own_queries = even_part(queries, parts, *task % parts);
      const void* const* wanted = list_lines(frame, scratch, *task);
      if (keys == 0) {  // The sum of no values is zero.
        std::fill_n(results.in(scratch), most_queries * value_pitch, 0.0F);
        std::fill_n(totals.in(scratch), most_queries, 1.0F);
      }
      for (int64_t key = 0; key < keys; key += kBlockKeys) {
        const Range block{key, std::min(key + kBlockKeys, keys)};
        pack(frame, scratch, head, block);
        const int64_t bands = ceil_div(own_queries.size(), kBandQueries);
        for (int64_t band = 0; band < bands; ++band) {
          attend(frame, scratch, head, block, own_queries.begin,
                 even_part(own_queries.size(), bands, band), wanted);
        }
      }
      finish(frame, scratch, head, own_queries);
    }
  }

  /// This task's results, and what the next one starts with: short runs, far apart, which the
  /// hardware doesn't foresee.
  const void* const* list_lines(const Frame& frame, std::byte* scratch, int64_t task) const {
    WantedLines lines(wanted_lines.in(scratch));
    const auto add = [&](const Matrices& matrices, int64_t head, Range rows, int64_t columns) {
      if (matrices.step != 1 || head == element_count(heads)) return;
      lines.add(matrices.at(frame, index_of(head, heads), rows.begin).data, matrices.pitch * 4,
                rows.size(), columns * 4);
    };
    add(out, task / parts, even_part(queries, parts, task % parts), value_size);
    // The parts of one head share their keys, and would only take the lines from each other.
    if (parts == 1) {
      add(k, task + 1, {0, std::min(keys, kBlockKeys)}, key_size);
      add(v, task + 1, {0, std::min(keys, kBlockKeys)}, value_size);
      add(q, task + 1, {0, queries}, key_size);
    }
    return lines.list();
  }

  Packing key_packing(Range block) const { return {DType::f32, 1, key_size, block.size()}; }

  void pack(const Frame& frame, std::byte* scratch, const Extents& head, Range block) const {
    const WeightView transposed{{k.at(frame, head, block.begin).data,
                                 DType::f32,
                                 {key_size, block.size()},
                                 {k.step, k.pitch}},
                                0};
    for (int64_t strip = 0; strip < key_packing(block).strips(); ++strip) {
      pack_strip(kernels, transposed, 0, strip, scratch + packed_keys.offset);
    }
    if (value_pitch != value_size)
      std::fill_n(packed_values.in(scratch), block.size() * value_pitch, 0.0F);
    copy_block(kernels, DType::f32, v.at(frame, head, block.begin),
               {packed_values.in(scratch), value_pitch, 1}, block.size(), value_size);
  }

  /// `band` counts from the task's first query.
  void attend(const Frame& frame, std::byte* scratch, const Extents& head, Range block,
              int64_t first_query, Range band, const void* const*& wanted) const {
    const Dot dot = kernels.dot(DType::f32);
    std::array<const float*, kBandQueries> rows;
    const auto point_at = [&](const void* first, int64_t pitch) {
      for (int64_t i = 0; i < band.size(); ++i)
        rows[i] = static_cast<const float*>(first) + i * pitch;
    };
    DotArgs args{.rows = rows.data(),
                 .row_count = band.size(),
                 .taps = &kOneTap,
                 .tap_count = 1,
                 .wanted_lines = wanted};

    point_at(q.at(frame, head, first_query + band.begin).data, q.pitch);
    const Packing packing = key_packing(block);
    args.depth = key_size;
    args.out_pitch = score_pitch;
    for (int64_t strip = 0; strip < packing.strips(); ++strip) {
      args.weights = scratch + packed_keys.offset + packing.strip_offset(0, strip);
      args.weight_pitch = packing.strip_pitch(strip);
      args.columns = packing.strip_columns(strip);
      args.out = scores.in(scratch) + strip * kStripColumns;
      args.wanted_lines = wanted = dot(args);
    }

    float* band_results = results.in(scratch) + band.begin * value_pitch;
    kernels.softmax(
        {.scores = scores.in(scratch),
         .pitch = score_pitch,
         .rows = band.size(),
         .columns = block.size(),
         .scale = scale,
         .bias = bias ? bias->at(frame, head, first_query + band.begin, block.begin) : Block{},
         .is_first = block.begin == 0,
         .peaks = peaks.in(scratch) + band.begin,
         .totals = totals.in(scratch) + band.begin,
         .results = band_results,
         .result_pitch = value_pitch});

    point_at(scores.in(scratch), score_pitch);
    args.depth = block.size();
    args.weights = packed_values.in(scratch);
    args.weight_pitch = args.out_pitch = args.columns = value_pitch;
    args.out = band_results;
    args.accumulate = block.begin > 0;
    wanted = dot(args);
  }

  void finish(const Frame& frame, std::byte* scratch, const Extents& head,
              Range own_queries) const {
    const Block sums{results.in(scratch), value_pitch, 1};
    const Block to = out.at(frame, head, own_queries.begin);
    const Block divisors{totals.in(scratch), 1, 0};
    kernels.apply(Fn::div, DType::f32)(
        {to.step == 1 ? to : sums, {sums, divisors}, own_queries.size(), value_size});
    if (to.step != 1) copy_block(kernels, DType::f32, sums, to, own_queries.size(), value_size);
  }
};

}  // namespace

void bind_attention(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Place q = binder.read_along(node.operand(0), node.operand(0).rank() - 1);
  const Place k = binder.read(node.operand(1));
  const Place v = binder.read(node.operand(2));
  std::optional<Place> bias;
  if (node->operands.size() == 4) {
    bias = binder.read(node.operand(3));
    if (!bias->shape().empty() && bias->strides().back() != 0)
      bias = binder.read_along(node.operand(3), node.operand(3).rank() - 1);
  }
  // Laid out as the queries are, the heads usually need no copy to be joined again.
  const bool is_like_q = node.operand(0).rank() == node.rank();
  const Place out =
      binder.write(node, is_like_q ? memory_order(q.shape(), q.strides()) : all_axes(node.rank()));
  if (out.byte_count() == 0) return;

  const Extents heads = leading(out.shape(), -2);
  const int64_t queries = out.shape()[heads.size()];
  const int64_t keys = k.shape()[k.shape().size() - 2];
  const int64_t key_size = q.shape().back();
  const int64_t value_size = out.shape().back();
  AttentionKernel kernel{machine.kernels,
                         heads,
                         queries,
                         keys,
                         key_size,
                         value_size,
                         static_cast<float>(node.as<Attention>()->scale),
                         {q, heads, queries, key_size},
                         {k, heads, keys, key_size},
                         {v, heads, keys, value_size},
                         {out, heads, queries, value_size}};
  if (bias) kernel.bias.emplace(*bias, heads, queries, keys);
  const int64_t head_count = element_count(heads);
  kernel.parts =
      std::max(ceil_div(queries, kTaskQueries),
               std::min(ceil_div(machine.threads, head_count), ceil_div(queries, kBandQueries)));

  const auto flops =
      convert<int64_t>(2.0 * static_cast<double>(head_count * queries) * static_cast<double>(keys) *
                       static_cast<double>(key_size + value_size));
  Step step =
      machine.step("attention", head_count * kernel.parts, flops / 16, kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
