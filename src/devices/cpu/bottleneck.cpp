// A task is a band of the result's lines. Expanded lines live in a ring, so a thread that goes on
// to the next band computes none of them twice.

#include "devices/cpu/bottleneck.h"

#include "devices/cpu/depthwise.h"
#include "devices/cpu/kernel_list.h"
#include "pippin/model.h"

namespace pippin::cpu {
namespace {

using Result = ConvEpilogue::Result;

/// A smaller value stays in L2 anyway, and its few lines would leave threads little to share.
constexpr int64_t kFewestFloats = 128 << 10;
/// Enough rows for the register tile to pay for reading the weights from L2.
constexpr int64_t kBandPixels = 48;
/// More weights would crowd the ring out of L2, and their arithmetic hides the traffic anyway.
constexpr int64_t kMostWeights = 32 << 10;

/// A 1 × 1 conv and its epilogue.
class Pointwise {
 public:
  Pointwise(const Binding& binding, const Fusion& fusion, Result result, int64_t most_pixels,
            ScratchPlan& plan)
      : weights_(binding.packed.at(fusion.anchors[0]->id)),
        dot_(binding.machine.kernels.dot(weights_.packing.dtype)),
        epilogue_(binding, fusion, result),
        rows_(plan.add<const float*>(most_pixels)),
        epilogue_scratch_(plan.add<std::byte>(epilogue_.scratch_bytes())) {
    binding.binder.count_traffic(weights_.packing.bytes());
  }

  int64_t flops_per_pixel() const { return 2 * weights_.packing.depth * weights_.packing.columns; }
  int64_t pitch() const { return epilogue_.pitch(); }

  /// `locate(i)` gives the input of the i-th of these pixels.
  void run(const Frame& frame, std::byte* scratch, Range pixels, const auto& locate,
           float* sums) const {
    for (int64_t i = 0; i < pixels.size(); ++i) rows_.in(scratch)[i] = locate(i);
    const Packing& packing = weights_.packing;
    for (int64_t strip = 0; strip < packing.strips(); ++strip) {
      const Finish finish = epilogue_.start(frame, pixels.begin, strip * kStripColumns);
      dot_({.rows = rows_.in(scratch),
            .row_count = pixels.size(),
            .taps = &kOneTap,
            .tap_count = 1,
            .depth = packing.depth,
            .weights = weights_.data.get() + packing.strip_offset(0, strip),
            .weight_pitch = packing.strip_pitch(strip),
            .columns = packing.strip_columns(strip),
            .out = sums + strip * kStripColumns,
            .out_pitch = pitch(),
            .accumulate = false,
            .finish = &finish});
    }
    epilogue_.complete(frame, epilogue_scratch_.in(scratch), pixels, sums);
  }

 private:
  const PackedWeights& weights_;
  Dot dot_;
  ConvEpilogue epilogue_;
  ScratchPlan::Array<const float*> rows_;
  ScratchPlan::Array<std::byte> epilogue_scratch_;
};

class Bottleneck {
 public:
  explicit Bottleneck(const Binding& binding);

  int64_t task_count() const { return result_[0] * bands_; }
  int64_t scratch_bytes() const { return plan_.bytes(); }
  int64_t flops() const {
    const auto of = [&](const std::optional<Pointwise>& stage, const Extents& shape) {
      return stage ? stage->flops_per_pixel() * shape[0] * shape[2] * shape[3] : 0;
    };
    return of(expand_, input_.shape()) + depthwise_->flops() + of(project_, result_);
  }

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    int64_t next_task = -1;
    int64_t expanded = 0;  // The ring has what the next band needs of the lines before this one.
    while (const auto task = own.next()) {
      const int64_t image = *task / bands_;
      const int64_t first = *task % bands_ * band_lines_;
      const Range lines{first, std::min(first + band_lines_, result_[2])};
      if (std::exchange(next_task, *task + 1) != *task || first == 0) expanded = 0;
      if (expand_) expanded = expand(frame, scratch, image, lines, expanded);
      convolve(frame, scratch, image, lines);
      if (project_) project(frame, scratch, image, lines);
    }
  }

 private:
  const float* input_line(const Frame& frame, int64_t image, int64_t line) const {
    return frame.floats(input_) + image * input_.strides()[0] + line * input_.strides()[2];
  }
  float* ring_line(std::byte* scratch, int64_t line) const {
    return ring_.in(scratch) + line % ring_lines_ * input_.shape()[3] * expand_->pitch();
  }
  /// The lines of the input under so many of the result.
  int64_t reach(int64_t lines) const { return extent_of(down_, lines); }

  /// Brings the ring up to date for these lines of the result. Returns the new `expanded`.
  int64_t expand(const Frame& frame, std::byte* scratch, int64_t image, Range lines,
                 int64_t expanded) const {
    const int64_t top = lines.begin * down_.step - down_.before;
    const int64_t end = std::min(top + reach(lines.size()), down_.size);
    const int64_t width = input_.shape()[3];
    for (int64_t line = std::max(top, expanded); line < end; ++line) {
      const float* from = input_line(frame, image, line);
      const int64_t pixel = (image * down_.size + line) * width;
      expand_->run(
          frame, scratch, {pixel, pixel + width},
          [&](int64_t x) { return from + x * input_.strides()[3]; }, ring_line(scratch, line));
    }
    return std::max(expanded, end);
  }

  void convolve(const Frame& frame, std::byte* scratch, int64_t image, Range lines) const {
    const auto locate = [&](const Extents& position) -> const float* {
      return expand_ ? ring_line(scratch, position[0]) : input_line(frame, image, position[0]);
    };
    const int64_t width = result_[3];
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t pixel = (image * result_[2] + line) * width;
      depthwise_->run(frame, scratch, {{image, line}, {0, width}, {pixel, pixel + width}}, locate,
                      expand_ ? expand_->pitch() : input_.strides()[3],
                      band_.in(scratch) + (line - lines.begin) * width * depthwise_->pitch());
    }
  }

  void project(const Frame& frame, std::byte* scratch, int64_t image, Range lines) const {
    const int64_t pixel = (image * result_[2] + lines.begin) * result_[3];
    project_->run(
        frame, scratch, {pixel, pixel + lines.size() * result_[3]},
        [&](int64_t i) { return band_.in(scratch) + i * depthwise_->pitch(); }, sums_.in(scratch));
  }

  Place input_;
  Extents result_;
  std::optional<Pointwise> expand_;
  std::optional<Depthwise> depthwise_;
  std::optional<Pointwise> project_;
  WindowAxis down_{};
  int64_t band_lines_ = 1;
  int64_t bands_ = 0;  // In each image.
  int64_t ring_lines_ = 0;

  ScratchPlan plan_;
  ScratchPlan::Array<float> ring_;
  ScratchPlan::Array<float> band_;  // The depthwise conv's result.
  ScratchPlan::Array<float> sums_;  // The projection's.
};

Bottleneck::Bottleneck(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Fusion& first = fusion.upstream.front();
  const bool expands = !is_depthwise(first.anchors[0]);
  const bool projects = !is_depthwise(fusion.anchors[0]);
  input_ = binder.read_along(first.anchors[0].operand(0), 1);
  result_ = evaluate(fusion.shape, binder.bindings());
  band_lines_ = ceil_div(kBandPixels, std::max<int64_t>(result_[3], 1));
  bands_ = result_[3] == 0 ? 0 : ceil_div(result_[2], band_lines_);
  const int64_t band_pixels = band_lines_ * result_[3];

  if (expands) expand_.emplace(binding, first, Result::kept, input_.shape()[3], plan_);
  depthwise_.emplace(binding, projects ? fusion.upstream.back() : fusion,
                     projects ? Result::kept : Result::stored, plan_);
  if (projects) project_.emplace(binding, fusion, Result::stored, band_pixels, plan_);

  down_ = depthwise_->windows().axis(0);
  ring_lines_ = std::min(reach(band_lines_), down_.size);
  if (expands) ring_ = plan_.add<float>(ring_lines_ * input_.shape()[3] * expand_->pitch());
  band_ = plan_.add<float>(band_pixels * depthwise_->pitch());
  if (projects) sums_ = plan_.add<float>(band_pixels * project_->pitch());
}

/// Whether the fusion is a 1 × 1 conv that `Pointwise` runs as well as its own kernel would.
bool is_pointwise(const Machine& machine, const Fusion& fusion) {
  if (kernel_for(machine, fusion).name != "conv" || machine.precision == Precision::bf16)
    return false;
  const Value conv = fusion.anchors[0];
  const Conv& op = *conv.as<Conv>();
  const auto weights = constant_weights(conv);
  const Shape none{0, 0};
  return weights && fusion_rules(machine).absorbs(conv, 1) &&
         element_count(weights->view.shape) > 0 &&
         element_count(weights->view.shape) <= kMostWeights &&
         spatial(weights->view.shape) == Extents{1, 1} && op.groups == 1 &&
         op.sliding.strides == Extents{1, 1} && op.sliding.before == none &&
         op.sliding.after == none;
}

bool is_large(Value value) {
  const auto shape = static_extents(value.shape());
  return !shape || element_count(*shape) >= kFewestFloats;
}

}  // namespace

std::vector<Fusion> join_bottlenecks(const Machine& machine, const Graph& graph,
                                     std::vector<Fusion> fusions) {
  std::vector<int> uses(graph.size());
  for (const Value node : graph.nodes()) {
    for (const Value operand : node->operands) ++uses[operand->id];
  }
  for (const Output& output : graph.outputs()) ++uses[output.value->id];

  // By the id of a value that nothing else needs: the fusion that computes it.
  std::map<int, Fusion*> producers;
  const auto has_depthwise = [](const Fusion& fusion) { return is_depthwise(fusion.anchors[0]); };
  for (Fusion& fusion : fusions) {
    if (fusion.anchors.empty() || fusion.anchors[0].rank() != 4) continue;
    if (!has_depthwise(fusion) && !is_pointwise(machine, fusion)) continue;
    const auto found = producers.find(fusion.anchors[0].operand(0)->id);
    if (found != producers.end() && has_depthwise(*found->second) != has_depthwise(fusion)) {
      fusion.follow(std::exchange(*found->second, {}));
    }
    const bool is_complete = !has_depthwise(fusion) && !fusion.upstream.empty();
    const Value result = fusion.stores[0];
    if (!is_complete && fusion.stores.size() == 1 && uses[result->id] == 1 &&
        (is_large(result) || !fusion.upstream.empty())) {
      producers[result->id] = &fusion;
    }
  }
  std::erase_if(fusions, [](const Fusion& fusion) { return fusion.nodes().empty(); });
  return fusions;
}

PackPlan plan_bottleneck(const Machine& machine, Value conv) {
  return is_depthwise(conv) ? plan_depthwise(machine, conv) : plan_strips(machine, conv);
}

void bind_bottleneck(const Binding& binding) {
  const Bottleneck kernel(binding);
  if (kernel.task_count() == 0) return;
  Step step = binding.machine.step("bottleneck", kernel.task_count(), kernel.flops() / 16,
                                   kernel.scratch_bytes(), kernel);
  step.flops = kernel.flops();
  binding.binder.add(std::move(step));
}

}  // namespace pippin::cpu
