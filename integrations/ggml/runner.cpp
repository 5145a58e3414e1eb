#include "runner.h"

#include <ggml-impl.h>

#include <algorithm>

#include "api/devices.h"
#include "api/options.h"
#include "buffers.h"
#include "import/ggml/translation.h"

namespace pippin::ggml {
namespace {

/// Of one model, or of one of the parts that ggml's own ops cut it into.
constexpr int kMaxShapes = 8;
/// A long prompt is a new shape in each batch, and an arena can be large. The two that take turns
/// in a server, a prompt's and a token's, keep theirs.
constexpr int kMaxArenas = 2;
constexpr int kMaxWithoutWeights = 256;
constexpr size_t kMaxVerdicts = 1 << 14;

bool translates(const Mirror& mirror) {
  try {
    translate(mirror.nodes());
    return true;  // The CPU runs every graph.
  } catch (const Error&) {
    return false;
  }
}

/// Pippin quantises to Q8_0 as ggml's reference code does, but ggml's CPU breaks ties another way.
/// Among 16-bit floats there are too many for a copy to agree with it.
bool would_round_otherwise(const ggml_tensor& node) {
  return node.op == GGML_OP_CPY && node.type == GGML_TYPE_Q8_0 &&
         (node.src[0]->type == GGML_TYPE_F16 || node.src[0]->type == GGML_TYPE_BF16);
}

/// Weights that the user left with ggml's CPU would have to be decoded and packed in each run.
bool multiplies_foreign_weights(const ggml_tensor& node) {
  return (node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_MUL_MAT_ID) &&
         is_foreign_weights(*node.src[0]);
}

}  // namespace

bool is_supported(const ggml_tensor& node) {
  if (!computes(node)) return true;
  if (would_round_otherwise(node) || multiplies_foreign_weights(node)) return false;
  // ggml asks about each node several times, whenever it divides a graph among its back ends.
  thread_local std::map<std::vector<int64_t>, bool> verdicts;
  if (verdicts.size() >= kMaxVerdicts) verdicts.clear();
  const Mirror mirror(node);
  const auto found = verdicts.find(mirror.structure());
  if (found != verdicts.end()) return found->second;
  return verdicts[mirror.structure()] = translates(mirror);
}

Runner::Compiled Runner::compile(const Mirror& mirror) const {
  Translation translation = translate(mirror.nodes());
  std::map<const Tensor*, size_t> places;
  for (const Tensor& tensor : mirror.tensors()) places.emplace(&tensor, places.size());

  Compiled compiled{mirror.structure(), {mirror.weights().begin(), mirror.weights().end()}};
  for (const auto& [tensor, shape] : translation.inputs)
    compiled.inputs.push_back({places.at(tensor), shape});
  for (const auto& [tensor, shape] : translation.outputs)
    compiled.outputs.push_back({places.at(tensor), shape});
  compiled.threads = threads_;
  const auto weights = std::ranges::find_if(mirror.tensors(), &Tensor::weights);
  if (weights != mirror.tensors().end()) compiled.first_weights = weights->data;
  const Settings settings({.devices = "cpu", .threads = threads_});
  compiled.executable = std::make_unique<Executable>(
      "", ImportedModel{std::move(translation.graph)}, settings.targets, settings.compile);
  return compiled;
}

bool Runner::recall(const auto& test) {
  const auto found = std::ranges::find_if(
      recent_, [&](const Compiled& each) { return each.threads == threads_ && test(each); });
  if (found == recent_.end()) return false;
  if (found == recent_.begin()) return true;
  recent_.splice(recent_.begin(), recent_, found);
  if (found->first_weights) limit_arenas();
  return true;
}

void Runner::prepare(const Mirror& mirror) {
  if (!recall([&](const Compiled& each) { return each.structure == mirror.structure(); })) {
    recent_.push_front(compile(mirror));
    trim();
  }
  const auto views_at = [&](const std::vector<Slot>& slots) {
    std::vector<TensorView> views;
    for (const auto& [tensor, shape] : slots)
      views.push_back(Port{&mirror.tensors()[tensor], shape}.view());
    return views;
  };
  Compiled& compiled = recent_.front();
  compiled.uid = 0;
  compiled.input_views = views_at(compiled.inputs);
  compiled.output_views = views_at(compiled.outputs);
}

void Runner::run(const ggml_cgraph& graph) {
  recent_.remove_if([](const Compiled& each) {
    return std::ranges::any_of(each.weights, [](const auto& weights) { return weights.expired(); });
  });
  if (graph.uid == 0 || !recall([&](const Compiled& each) { return each.uid == graph.uid; })) {
    const Mirror mirror(graph);
    if (!mirror.has_effect()) return;
    prepare(mirror);
    // A graph that changes weights comes this way each time.
    recent_.front().uid = mirror.written_weights().empty() ? graph.uid : 0;
    for (const ggml_tensor* tensor : mirror.written_weights()) expire_weights(*tensor);
  }
  const Compiled& compiled = recent_.front();
  compiled.executable->run(compiled.input_views, compiled.output_views);
}

void Runner::trim() {
  const void* part = recent_.front().first_weights;
  int room = part ? kMaxShapes : kMaxWithoutWeights;
  recent_.remove_if(
      [&](const Compiled& each) { return each.first_weights == part && room-- <= 0; });
  // There can be too many without weights for all to keep their arenas. Those in use get them back.
  for (const Compiled& each : recent_) {
    if (!each.first_weights) each.executable->drop_idle_sessions();
  }
  if (part) limit_arenas();
}

void Runner::limit_arenas() {
  int room = kMaxArenas;
  for (const Compiled& each : recent_) {
    if (each.first_weights == recent_.front().first_weights && room-- <= 0)
      each.executable->drop_idle_sessions();
  }
}

}  // namespace pippin::ggml
