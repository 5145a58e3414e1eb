// Attention with a running softmax. A task is some of one head's queries. It takes the keys a block
// at a time, and holds scores for only a few queries against one block.

#include "ops/attention.h"

#include "devices/cpu/decoding.h"
#include "devices/cpu/head_matrices.h"
#include "devices/cpu/kernels.h"
#include "devices/cpu/loops.h"
#include "devices/cpu/matvec_args.h"
#include "devices/cpu/space.h"
#include "devices/cpu/word_packing.h"
#include "ops/diagonals.h"

namespace pippin::cpu {
namespace {

/// At a head size of 64, a block's packed keys and values take 256 KB of L2.
constexpr int64_t kBlockKeys = 512;
/// Queries that share one packing of a block.
constexpr int64_t kTaskQueries = 384;
/// Queries whose scores are held at once.
constexpr int64_t kBandQueries = 24;
/// Fewer queries than this don't pay for rounding the keys and values to bf16.
constexpr int64_t kFewestRoundedQueries = 32;
/// Keys that the bias hides are passed over this many at a time.
constexpr int64_t kHiddenKeys = 32;
constexpr int64_t kFetchedKeys = 256;

/// The right-hand side of a product.
struct Factor {
  Block matrix;
  Packing packing;
  const std::byte* packed;  // Null if the matrix is read where it lies.
};

struct KeyBlock {
  Range range;
  Factor keys;  // Transposed.
  Factor values;
};

struct AttentionKernel {
  const KernelSet& kernels;
  Arithmetic arithmetic;
  Extents heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  Attention op;
  Matrices q;
  Matrices k;
  Matrices v;
  Matrices out;
  std::optional<Matrices> bias{};

  Dot dot = arithmetic == Arithmetic::f32 ? kernels.dot(DType::f32) : kernels.word_dot(arithmetic);
  Loop maximum = reduce_loop(kernels, Reduction::max, DType::f32);
  /// Whether a key that the bias hides need not be looked at, even if it is NaN.
  bool skips_hidden = op.zeros != Attention::Zeros::none;
  int64_t parts = 1;  // Of each head's queries.
  bool is_direct =
      k.dtype == DType::f16 || (queries <= kMostDirectQueries && k.has_runs() && v.has_runs());
  int64_t block_keys = is_direct ? keys : std::min(keys, kBlockKeys);
  int64_t score_pitch = round_up(block_keys, kMaxLanes);
  int64_t packed_pitch = is_direct ? 0 : score_pitch;
  int64_t value_pitch = round_up(value_size, kMaxLanes);
  int64_t most_queries = std::min(queries, kTaskQueries);

  /// Of a band's queries or scores, once they are rounded to bf16.
  int64_t word_pitch =
      arithmetic == Arithmetic::f32 ? 0 : ceil_div(std::max(key_size, score_pitch), 2);

  ScratchPlan plan{};
  ScratchPlan::Array<float> packed_keys = plan.add<float>(checked_mul(key_size, packed_pitch));
  ScratchPlan::Array<float> packed_values = plan.add<float>(checked_mul(value_pitch, packed_pitch));
  ScratchPlan::Array<float> scores = plan.add<float>(std::min(queries, kBandQueries) * score_pitch);
  ScratchPlan::Array<float> words = plan.add<float>(checked_mul(kBandQueries, word_pitch));
  ScratchPlan::Array<float> results = plan.add<float>(checked_mul(most_queries, value_pitch));
  ScratchPlan::Array<float> peaks = plan.add<float>(most_queries);
  ScratchPlan::Array<const void*> wanted_lines = plan.add<const void*>(WantedLines::kCapacity);
  ScratchPlan::Array<float> totals = plan.add<float>(most_queries);

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const Extents head = index_of(*task / parts, heads);
      const Range own_queries = even_part(queries, parts, *task % parts);
      const void* const* wanted = is_direct ? nullptr : list_lines(frame, scratch, *task);
      if (keys == 0) {  // The sum of no values is zero.
        std::fill_n(results.in(scratch), most_queries * value_pitch, 0.0F);
        std::fill_n(totals.in(scratch), most_queries, 1.0F);
      }
      for (int64_t key = 0; key < keys; key += block_keys) {
        const Range all{key, std::min(key + block_keys, keys)};
        const int64_t count = is_direct ? keys : visible(frame, head, own_queries, all).end - key;
        if (count == 0) continue;
        const Block transposed{k.at(frame, head, key).data, k.step, k.pitch};
        const KeyBlock block{
            {key, key + count},
            pack(transposed, key_size, count, scratch + packed_keys.offset),
            pack(v.at(frame, head, key), count, value_size, scratch + packed_values.offset)};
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

  /// Whether every score is -∞. A NaN shows in its row's maximum.
  bool is_hidden(const Frame& frame, const Extents& head, Range rows, Range columns) const {
    std::array<float, kBandQueries> greatest;
    for (int64_t row = rows.begin; row < rows.end; row += kBandQueries) {
      const int64_t count = bias->pitch == 0 ? 1 : std::min(kBandQueries, rows.end - row);
      maximum({{greatest.data(), 1, 1},
               {bias->at(frame, head, row, columns.begin)},
               count,
               columns.size()});
      if (std::count(greatest.begin(), greatest.begin() + count, -INFINITY) < count) return false;
    }
    return true;
  }

  /// A block's keys, less those at either end that none of these queries sees, as under a causal
  /// mask or in a cache that is not full. It starts on a strip. Some of the first block is always
  /// left, to start the running softmax.
  Range visible(const Frame& frame, const Extents& head, Range rows, Range block) const {
    if (!skips_hidden || !bias || bias->step != 1) return block;
    const int64_t least = block.begin == 0 ? kHiddenKeys : block.begin;
    while (block.end > least) {
      const Range last{(block.end - 1) / kHiddenKeys * kHiddenKeys, block.end};
      if (!is_hidden(frame, head, rows, last)) break;
      block.end = last.begin;
    }
    while (block.size() > kStripColumns &&
           is_hidden(frame, head, rows, {block.begin, block.begin + kStripColumns}))
      block.begin += kStripColumns;
    return block;
  }

  /// The weights have pushed the cache out since the last step, and a head's rows lie too far apart
  /// for the hardware to catch on soon.
  void fetch(const Frame& frame, const Extents& head, Range some_keys) const {
    for (const auto& [matrices, size] : {std::pair(&k, key_size), std::pair(&v, value_size)}) {
      const int64_t element = size_of(matrices->dtype);
      const auto* row =
          static_cast<const std::byte*>(matrices->at(frame, head, some_keys.begin).data);
      for (int64_t i = 0; matrices->step == 1 && i < std::min(some_keys.size(), kFetchedKeys);
           ++i) {
        for (int64_t at = 0; at < size * element; at += kCacheLine)
          __builtin_prefetch(row + i * matrices->pitch * element + at, 0, 2);
      }
    }
  }

  Factor pack(const Block& matrix, int64_t depth, int64_t columns, std::byte* to) const {
    const WordView view{
        {{matrix.data, DType::f32, {depth, columns}, {matrix.pitch, matrix.step}}, 0}, arithmetic};
    const Packing packing = view.packing();
    if (is_direct) return {matrix, packing, nullptr};
    for (int64_t strip = 0; strip < packing.strips(); ++strip)
      view.pack_strip(kernels, 0, strip, to);
    return {matrix, packing, to};
  }

  /// Takes some of the right factor's rows, which `left` matches, and some of its columns. `args`
  /// has the number of rows, the result and the wanted lines, whose rest it returns.
  const void* const* multiply(std::byte* scratch, Block left, const Factor& right, Range inner,
                              Range columns, DotArgs args) const {
    const auto& [matrix, packing, packed] = right;
    const int64_t depth = inner.size();
    if (arithmetic != Arithmetic::f32) {
      kernels.to_words(DType::f32, arithmetic)(
          {{words.in(scratch), 2 * word_pitch, 1}, {left}, args.row_count, depth});
      left = {words.in(scratch), word_pitch, 1};
    }
    std::array<const float*, kBandQueries> rows;
    for (int64_t i = 0; i < args.row_count; ++i)
      rows[i] = static_cast<const float*>(left.data) + i * left.pitch;
    if (!packed) {
      const int64_t first = inner.begin * matrix.pitch + columns.begin * matrix.step;
      kernels.matvec({.rows = rows.data(),
                      .row_count = args.row_count,
                      .depth = depth,
                      .weights = static_cast<std::byte*>(matrix.data) + first * size_of(k.dtype),
                      .are_f16 = k.dtype == DType::f16,
                      .depth_stride = matrix.pitch,
                      .column_stride = matrix.step,
                      .columns = columns.size(),
                      .out = args.out,
                      .out_pitch = args.out_pitch});
      return nullptr;
    }
    args.rows = rows.data();
    args.taps = &kOneTap;
    args.tap_count = 1;
    const int64_t per_word = factors_per_word(arithmetic);
    args.depth = ceil_div(depth, per_word);
    for (int64_t column = columns.begin; column < columns.end;
         column += kStripColumns, args.out += kStripColumns) {
      const int64_t strip = column / kStripColumns;
      args.weight_pitch = packing.strip_pitch(strip);
      args.weights = packed + packing.strip_offset(0, strip) +
                     inner.begin / per_word * args.weight_pitch * sizeof(float);
      args.columns = std::min(kStripColumns, columns.end - column);
      args.wanted_lines = dot(args);
    }
    return args.wanted_lines;
  }

  /// `band` counts from the task's first query.
  void attend(const Frame& frame, std::byte* scratch, const Extents& head, const KeyBlock& current,
              int64_t first_query, Range band, const void* const*& wanted) const {
    const bool is_first = current.range.begin == 0;
    const Range block =
        visible(frame, head, {first_query + band.begin, first_query + band.end}, current.range);
    if (block.size() == 0) return;
    if (is_direct) fetch(frame, head, block);
    const Range some{block.begin - current.range.begin, block.end - current.range.begin};
    wanted = multiply(scratch, q.at(frame, head, first_query + band.begin), current.keys,
                      {0, key_size}, some,
                      {.row_count = band.size(),
                       .out = scores.in(scratch),
                       .out_pitch = score_pitch,
                       .wanted_lines = wanted});

    float* band_results = results.in(scratch) + band.begin * value_pitch;
    kernels.softmax(
        {.scores = scores.in(scratch),
         .pitch = score_pitch,
         .rows = band.size(),
         .columns = block.size(),
         .scale = static_cast<float>(op.scale),
         .bias = bias ? bias->at(frame, head, first_query + band.begin, block.begin) : Block{},
         .is_first = is_first,
         .peaks = peaks.in(scratch) + band.begin,
         .totals = totals.in(scratch) + band.begin,
         .results = band_results,
         .result_pitch = value_pitch});

    wanted = multiply(scratch, {scores.in(scratch), score_pitch, 1}, current.values, some,
                      {0, value_size},
                      {.row_count = band.size(),
                       .out = band_results,
                       .out_pitch = value_pitch,
                       .accumulate = !is_first,
                       .wanted_lines = wanted});
  }

  void finish(const Frame& frame, std::byte* scratch, const Extents& head,
              Range own_queries) const {
    const Block sums{results.in(scratch), value_pitch, 1};
    const Block to = out.at(frame, head, own_queries.begin);
    const Block divisors{totals.in(scratch), 1, 0};
    for (int64_t row = 0; row < own_queries.size(); ++row) {
      float& total = totals.in(scratch)[row];
      if (!op.clears(total)) continue;
      std::fill_n(results.in(scratch) + row * value_pitch, value_size, 0.0F);
      total = 1;
    }
    kernels.apply(Fn::div, DType::f32)(
        {to.step == 1 ? to : sums, {sums, divisors}, own_queries.size(), value_size});
    if (to.step != 1) copy_block(kernels, DType::f32, sums, to, own_queries.size(), value_size);
  }
};

/// Keys or values in f16 are only ever read where they lie.
Place read_cache(Binder& binder, Value cache) {
  const Place place = binder.read(cache);
  const int last = cache.rank() - 1;
  const auto has_runs = [&](int axis) {
    return place.shape()[axis] > 1 && place.strides()[axis] == 1;
  };
  if (place.dtype == DType::f32 || has_runs(last) || has_runs(last - 1)) return place;
  return binder.read_along(cache, last);
}

}  // namespace

void bind_attention(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Place q = binder.read_along(node.operand(0), node.operand(0).rank() - 1);
  const Place k = read_cache(binder, node.operand(1));
  const Place v = read_cache(binder, node.operand(2));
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
                         queries < kFewestRoundedQueries || k.dtype == DType::f16
                             ? Arithmetic::f32
                             : float_arithmetic(machine),
                         heads,
                         queries,
                         keys,
                         key_size,
                         value_size,
                         *node.as<Attention>(),
                         {q, heads, queries, key_size},
                         {k, heads, keys, key_size},
                         {v, heads, keys, value_size},
                         {out, heads, queries, value_size}};
  if (bias) kernel.bias.emplace(*bias, heads, queries, keys);
  kernel.skips_hidden |= bias && node.operand(3).as<Diagonals>();
  const int64_t head_count = element_count(heads);
  kernel.parts = std::max(ceil_div(queries, kTaskQueries),
                          std::min(ceil_div(machine.threads, head_count),
                                   kernel.is_direct ? queries : ceil_div(queries, kBandQueries)));

  const auto flops =
      convert<int64_t>(2.0 * static_cast<double>(head_count * queries) * static_cast<double>(keys) *
                       static_cast<double>(key_size + value_size));
  const int64_t cycles = flops / (kernel.is_direct ? 4 : 16);
  Step step =
      machine.step("attention", head_count * kernel.parts, cycles, kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
