// The gradients of attention, in memory that is linear in the length. A task is one head. It packs
// the keys and values once, and then takes a band of queries at a time: it finds their weights
// again, and goes back through them strip by strip, while each strip is in L1.
//
// The gradients of the keys and values are summed transposed. A strip of weights is then the
// right-hand factor as it lies, and only the band's few queries need transposing.

#include "ops/attention_gradient.h"

#include "devices/cpu/block_maths.h"
#include "devices/cpu/gradient_kernels.h"
#include "devices/cpu/head_matrices.h"
#include "devices/cpu/wanted_lines.h"

namespace pippin::cpu {
namespace {

/// A taller band pays better for each pass over the keys, and a lower one wastes less along the
/// edge of a causal mask.
constexpr int64_t kTallBand = 72;
constexpr int64_t kLowBand = 36;
constexpr int64_t kMostKeysForLowBands = 256;
/// With fewer heads than this, their bands are dealt out to parts, whose results are added up. The
/// order of that sum must not depend on the number of threads.
constexpr int64_t kFewestTasks = 8;
constexpr int64_t kFewestBandsInPart = 4;

Block transposed(const Block& matrix) { return {matrix.data, matrix.step, matrix.pitch}; }

/// A packed matrix in a thread's scratch memory.
struct Strips {
  Strips(ScratchPlan& plan, int64_t depth, int64_t columns)
      : packing{DType::f32, 1, depth, columns}, bytes(plan.add<std::byte>(packing.bytes())) {}

  Block at(std::byte* scratch, int64_t strip, int64_t row = 0) const {
    const int64_t pitch = packing.strip_pitch(strip);
    auto* first = reinterpret_cast<float*>(bytes.in(scratch) + packing.strip_offset(0, strip));
    return {first + row * pitch, pitch, 1};
  }

  Packing packing;
  ScratchPlan::Array<std::byte> bytes;
};

struct AttentionGradientKernel {
  const KernelSet& kernels;
  Attention op;
  Extents heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  std::vector<Matrices> in;  // The op's operands.

  int64_t height = keys <= kMostKeysForLowBands ? kLowBand : kTallBand;
  int64_t bands = ceil_div(queries, height);
  int64_t parts = std::clamp<int64_t>(bands / kFewestBandsInPart, 1,
                                      ceil_div(kFewestTasks, element_count(heads)));
  std::vector<Matrices> out{};  // Three for each part.
  int64_t widest = std::max(key_size, value_size);
  int64_t row_pitch = round_up(widest, kMaxLanes);
  /// The extra vector keeps the rows out of each other's cache sets.
  int64_t weight_pitch = round_up(keys, kMaxLanes) + kMaxLanes;

  ScratchPlan plan{};
  Strips packed_keys{plan, keys, key_size};
  Strips keys_across{plan, key_size, keys};
  Strips values_across{plan, value_size, keys};
  Strips d_keys_across{plan, key_size, keys};
  Strips d_values_across{plan, value_size, keys};

  // For one band.
  using Floats = ScratchPlan::Array<float>;
  Floats weights = plan.add<float>(checked_mul(height, weight_pitch));
  Floats d_scores = plan.add<float>(height * kStripColumns);
  Floats d_results = plan.add<float>(checked_mul(height, row_pitch));
  Floats d_queries = plan.add<float>(checked_mul(height, row_pitch));
  Floats d_results_across = plan.add<float>(checked_mul(value_size, height));
  Floats queries_across = plan.add<float>(checked_mul(key_size, height));
  Floats totals = plan.add<float>(height);
  Floats usual = plan.add<float>(height);
  ScratchPlan::Array<const float*> row_table = plan.add<const float*>(std::max(height, widest));
  ScratchPlan::Array<const void*> wanted_lines = plan.add<const void*>(WantedLines::kCapacity);

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const;
};

class Task {
 public:
  Task(const AttentionGradientKernel& kernel, const Frame& frame, std::byte* scratch, int64_t task)
      : kernel_(kernel),
        frame_(frame),
        scratch_(scratch),
        head_(index_of(task / kernel.parts, kernel.heads)),
        part_(task % kernel.parts),
        wanted_(lines_of(task / kernel.parts + 1)) {}

  void run() const {
    const bool is_filled = kernel_.parts == 1 && kernel_.queries == kernel_.keys &&
                           kernel_.key_size == kernel_.value_size;
    for (const Operand of : {kQueries, kKeys, kValues}) {
      if (!is_filled) on(std::max(kernel_.queries, kernel_.keys), kernel_.widest).clear(result(of));
    }
    if (kernel_.keys == 0) return;

    pack(operand(kKeys), kernel_.packed_keys);
    pack(transposed(operand(kKeys)), kernel_.keys_across);
    pack(transposed(operand(kValues)), kernel_.values_across);
    for (const Strips* sums : {&kernel_.d_keys_across, &kernel_.d_values_across})
      std::fill_n(sums->bytes.in(scratch_), sums->packing.bytes(), std::byte{0});
    for (int64_t band = part_; band < kernel_.bands; band += kernel_.parts)
      go_back(even_part(kernel_.queries, kernel_.bands, band));
    unpack(kernel_.d_keys_across, kKeys);
    unpack(kernel_.d_values_across, kValues);
  }

 private:
  enum Operand : uint8_t { kQueries, kKeys, kValues, kResult, kGradient, kBias };
  enum class Sum : bool { afresh, on };

  Block operand(Operand which, int64_t row = 0, int64_t column = 0) const {
    return kernel_.in[which].at(frame_, head_, row, column);
  }
  Block result(Operand of, int64_t row = 0) const {
    return kernel_.out[3 * part_ + of].at(frame_, head_, row);
  }
  bool has_bias() const { return kernel_.in.size() > kBias; }
  Block rows_in(ScratchPlan::Array<float> array, int64_t pitch, int64_t column = 0) const {
    return {array.in(scratch_) + column, pitch, 1};
  }
  Block for_each_row(ScratchPlan::Array<float> array) const { return {array.in(scratch_), 1, 0}; }
  BlockMaths on(int64_t rows, int64_t columns) const { return {kernel_.kernels, rows, columns}; }

  /// What the next head starts with: short runs, far apart, which the hardware doesn't foresee.
  const void* const* lines_of(int64_t head) const {
    WantedLines lines(kernel_.wanted_lines.in(scratch_));
    if (kernel_.parts > 1 || head == element_count(kernel_.heads)) return lines.list();
    for (const Operand which : {kKeys, kValues, kQueries, kResult}) {
      const Block matrix = kernel_.in[which].at(frame_, index_of(head, kernel_.heads), 0);
      const int64_t rows = which == kKeys || which == kValues ? kernel_.keys : kernel_.queries;
      const int64_t size =
          which == kKeys || which == kQueries ? kernel_.key_size : kernel_.value_size;
      if (matrix.step == 1) lines.add(matrix.data, matrix.pitch * 4, rows, size * 4);
    }
    return lines.list();
  }

  void pack(const Block& matrix, const Strips& to) const {
    const Packing& packing = to.packing;
    const WeightView view{
        {matrix.data, DType::f32, {packing.depth, packing.columns}, {matrix.pitch, matrix.step}},
        0};
    for (int64_t strip = 0; strip < packing.strips(); ++strip)
      pack_strip(kernel_.kernels, view, 0, strip, to.bytes.in(scratch_));
  }

  void unpack(const Strips& across, Operand of) const {
    for (int64_t strip = 0; strip < across.packing.strips(); ++strip) {
      on(across.packing.strip_columns(strip), across.packing.depth)
          .copy(transposed(across.at(scratch_, strip)), result(of, strip * kStripColumns));
    }
  }

  /// `size` is that of the result, which is a strip wide at most.
  void multiply(const BlockMaths& size, const Block& out, Sum sum, const Block& left, int64_t depth,
                const Block& right) const {
    const float** rows = kernel_.row_table.in(scratch_);
    for (int64_t i = 0; i < size.rows; ++i)
      rows[i] = static_cast<const float*>(left.data) + i * left.pitch;
    wanted_ = kernel_.kernels.dot(DType::f32)({.rows = rows,
                                               .row_count = size.rows,
                                               .taps = &kOneTap,
                                               .tap_count = 1,
                                               .depth = depth,
                                               .weights = right.data,
                                               .weight_pitch = right.pitch,
                                               .columns = size.columns,
                                               .out = static_cast<float*>(out.data),
                                               .out_pitch = out.pitch,
                                               .accumulate = sum == Sum::on,
                                               .wanted_lines = wanted_});
  }

  /// Leaves out keys at either end that the bias hides from the whole band. They start on a strip,
  /// and end on a vector.
  Range visible_keys(Range band) const {
    const int64_t keys = kernel_.keys;
    if (!has_bias()) return {0, keys};
    Range seen{keys, 0};
    for (int64_t row = band.end - 1; row >= band.begin; --row) {
      const Block bias = operand(kBias, row);
      const auto is_hidden = [&](int64_t key) {
        return load_unaligned<float>(bias.data, key * bias.step) == -INFINITY;
      };
      Range own{0, keys};
      while (own.end > seen.end && is_hidden(own.end - 1)) --own.end;
      while (own.begin < seen.begin && is_hidden(own.begin)) ++own.begin;
      seen = own;
      if (bias.pitch == 0) break;
    }
    if (seen.size() <= 0) return {0, keys};
    return {seen.begin / kStripColumns * kStripColumns,
            std::min(round_up(seen.end, kMaxLanes), keys)};
  }

  /// Finds the band's weights, which are yet to be divided by their totals.
  void weigh(Range band, Range seen) const {
    const int64_t pitch = kernel_.weight_pitch;
    for (int64_t key = seen.begin; key < seen.end; key += kStripColumns) {
      multiply(on(band.size(), std::min(kStripColumns, seen.end - key)),
               rows_in(kernel_.weights, pitch, key), Sum::afresh, operand(kQueries, band.begin),
               kernel_.key_size, kernel_.keys_across.at(scratch_, key / kStripColumns));
    }
    float* weights = kernel_.weights.in(scratch_) + seen.begin;
    float* totals = kernel_.totals.in(scratch_);
    std::array<float, kTallBand> peaks;
    kernel_.kernels.softmax({.scores = weights,
                             .pitch = pitch,
                             .rows = band.size(),
                             .columns = seen.size(),
                             .scale = static_cast<float>(kernel_.op.scale),
                             .bias = has_bias() ? operand(kBias, band.begin, seen.begin) : Block{},
                             .is_first = true,
                             .peaks = peaks.data(),
                             .totals = totals,
                             .results = nullptr,
                             .result_pitch = 0});
    for (int64_t row = 0; row < band.size(); ++row) {
      if (!kernel_.op.clears(totals[row])) continue;
      std::fill_n(weights + row * pitch, seen.size(), 0.0F);
      totals[row] = 1;
    }
  }

  /// Stages what each strip is multiplied with. The totals and the scale go into the result's
  /// gradient, which is far smaller than the weights.
  void stage(Range band) const {
    const int64_t rows = band.size();
    const Block d_results = rows_in(kernel_.d_results, kernel_.row_pitch);
    const Block products = rows_in(kernel_.d_queries, kernel_.row_pitch);
    const BlockMaths values = on(rows, kernel_.value_size);
    values.set(d_results, Fn::div, operand(kGradient, band.begin), for_each_row(kernel_.totals));
    on(kernel_.value_size, rows)
        .copy(transposed(d_results), rows_in(kernel_.d_results_across, kernel_.height));
    values.update(d_results, Fn::mul, static_cast<float>(kernel_.op.scale));
    values.set(products, Fn::mul, d_results, operand(kResult, band.begin));
    reduce_loop(kernel_.kernels, Reduction::sum,
                DType::f32)({rows_in(kernel_.usual, 1), {products}, rows, kernel_.value_size});
    on(kernel_.key_size, rows)
        .copy(transposed(operand(kQueries, band.begin)),
              rows_in(kernel_.queries_across, kernel_.height));
  }

  void go_back(Range band) const {
    const Range seen = visible_keys(band);
    weigh(band, seen);
    stage(band);
    const int64_t rows = band.size();
    const Block d_scores = rows_in(kernel_.d_scores, kStripColumns);
    const Packing& by_keys = kernel_.packed_keys.packing;
    for (int64_t key = seen.begin; key < seen.end; key += kStripColumns) {
      const int64_t strip = key / kStripColumns;
      const int64_t count = std::min(kStripColumns, seen.end - key);
      const Block weights = rows_in(kernel_.weights, kernel_.weight_pitch, key);
      multiply(on(kernel_.value_size, count), kernel_.d_values_across.at(scratch_, strip), Sum::on,
               rows_in(kernel_.d_results_across, kernel_.height), rows, weights);

      const BlockMaths scores = on(rows, count);
      multiply(scores, d_scores, Sum::afresh, rows_in(kernel_.d_results, kernel_.row_pitch),
               kernel_.value_size, kernel_.values_across.at(scratch_, strip));
      scores.update(d_scores, Fn::sub, for_each_row(kernel_.usual));
      scores.update(d_scores, Fn::mul, weights);

      multiply(on(kernel_.key_size, count), kernel_.d_keys_across.at(scratch_, strip), Sum::on,
               rows_in(kernel_.queries_across, kernel_.height), rows, d_scores);
      for (int64_t piece = 0; piece < by_keys.strips(); ++piece) {
        multiply(on(rows, by_keys.strip_columns(piece)),
                 rows_in(kernel_.d_queries, kernel_.row_pitch, piece * kStripColumns),
                 key == seen.begin ? Sum::afresh : Sum::on, d_scores, count,
                 kernel_.packed_keys.at(scratch_, piece, key));
      }
    }
    on(rows, kernel_.key_size)
        .copy(rows_in(kernel_.d_queries, kernel_.row_pitch), result(kQueries, band.begin));
  }

  const AttentionGradientKernel& kernel_;
  const Frame& frame_;
  std::byte* scratch_;
  Extents head_;
  int64_t part_;
  mutable const void* const* wanted_;  // The products fetch these as they go.
};

void AttentionGradientKernel::operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
  while (const auto task = own.next()) Task(*this, frame, scratch, *task).run();
}

/// The elements at one index along the first axis.
Place part_of(Place place, int64_t index) {
  const Layout& whole = place.layout;
  place.layout = {trailing(whole.shape, 1), trailing(whole.strides, 1),
                  whole.offset + index * whole.strides[0]};
  return place;
}

/// Adds the later parts of a dense place to the first.
Step add_parts(const Machine& machine, const Place& parts) {
  constexpr int64_t kTaskFloats = 4096;
  const int64_t size = parts.strides()[0];
  return machine.step(
      "attention_gradient", ceil_div(size, kTaskFloats), element_count(parts.shape()) / 4, 0,
      [=, &kernels = machine.kernels](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          float* first = frame.floats(parts) + *task * kTaskFloats;
          const BlockMaths piece{kernels, 1, std::min(kTaskFloats, size - *task * kTaskFloats)};
          for (int64_t part = 1; part < parts.shape()[0]; ++part)
            piece.update({first, 0, 1}, Fn::add, {first + part * size, 0, 1});
        }
      });
}

}  // namespace

void bind_attention_gradient(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Extents y = binder.shape_of(node.operand(3));
  const Extents k = binder.shape_of(node.operand(1));
  const Extents heads = leading(y, -2);
  std::vector<Matrices> in;
  Axes order = all_axes(node.rank());
  for (const Value operand : node->operands) {
    const size_t index = in.size();
    const bool is_packed = index == 1 || index == 2;
    const Place place = is_packed || operand.rank() == 0
                            ? binder.read(operand)
                            : binder.read_along(operand, operand.rank() - 1);
    const Extents size = index == 5 ? Extents{y.end()[-2], k.end()[-2]} : place.shape();
    in.emplace_back(place, heads, size.end()[-2], size.back());
    // Laid out as the attention's result is, the heads usually need no copy to be joined again.
    for (int i = 0; index == 3 && i < operand.rank(); ++i)
      order[i + 1] = memory_order(y, place.strides())[i] + 1;
  }
  const Place out = binder.write(node, order);
  if (out.byte_count() == 0) return;

  AttentionGradientKernel kernel{machine.kernels, node.as<AttentionGradient>()->forward,
                                 heads,           y.end()[-2],
                                 k.end()[-2],     k.back(),
                                 y.back(),        in};
  Extents all{kernel.parts};
  for (const int64_t size : out.shape()) all.push_back(size);
  const Place parts =
      kernel.parts > 1 ? binder.allocate(DType::f32, all, all_axes(all.size())) : Place();
  for (int64_t i = 0; i < 3 * kernel.parts; ++i) {
    const Place stack = kernel.parts > 1 ? part_of(parts, i / 3) : out;
    kernel.out.emplace_back(part_of(stack, i % 3), heads, all.end()[-2], all.back());
  }

  const auto flops = convert<int64_t>(
      2.0 * static_cast<double>(element_count(leading(y, -1))) * static_cast<double>(kernel.keys) *
      static_cast<double>(3 * kernel.key_size + 2 * kernel.value_size));
  Step step = machine.step("attention_gradient", element_count(heads) * kernel.parts, flops / 16,
                           kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
  if (kernel.parts == 1) return;
  binder.add(add_parts(machine, parts));
  binder.copy(part_of(parts, 0), out);
}

}  // namespace pippin::cpu
