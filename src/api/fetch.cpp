#include "api/fetch.h"

#include <algorithm>

#include "import/deferred.h"
#include "ops/elementwise.h"
#include "runtime/targets.h"

namespace pippin {
namespace {

using Tensors = std::vector<const SourceTensor*>;

Tensors those(const ImportedModel& model, const auto& is_wanted) {
  Tensors found;
  for (const SourceTensor& tensor : model.tensors) {
    if (is_wanted(tensor)) found.push_back(&tensor);
  }
  return found;
}

[[noreturn]] void fail_unknown(const ImportedModel& model, const std::string& word) {
  constexpr size_t kMostSuggestions = 4;
  std::vector<std::string> similar;
  for (const SourceTensor& tensor : model.tensors) {
    if (similar.size() < kMostSuggestions && tensor.name.find(word) != std::string::npos)
      similar.push_back(text("\"{}\"", tensor.name));
  }
  throw Error(text("there is no tensor \"{}\" to fetch", word),
              similar.empty() ? "fetching \"*\" lists the results of all ops, but for sequences "
                                "and what lies within a branch or a loop"
                              : text("similar names are {}", joined(similar)));
}

/// A tensor's own name counts before an op's. A pattern leaves constants out.
Tensors tensors_called(const ImportedModel& model, const std::string& word) {
  Tensors found = those(model, [&](const SourceTensor& tensor) { return tensor.name == word; });
  if (!found.empty()) return found;
  const std::vector<bool> is_constant = constant_nodes(model.graph);
  found = those(model, [&](const SourceTensor& tensor) {
    if (tensor.op.type.empty()) return false;
    if (tensor.value && is_constant[tensor.value->id]) return tensor.op.name == word;
    return fits_pattern(tensor.name, word) || fits_pattern(tensor.op.name, word);
  });
  if (found.empty()) fail_unknown(model, word);
  return found;
}

/// Each once, and none that is an output already.
Tensors new_outputs(const ImportedModel& model, std::span<const std::string> wanted) {
  std::set<std::string_view> taken;
  for (const Output& output : model.graph.outputs()) taken.insert(output.name);
  if (model.deferred) {
    for (const TensorSpec& output : model.deferred->outputs) taken.insert(output.name);
  }
  Tensors tensors;
  for (const std::string& word : wanted) {
    if (taken.contains(word)) continue;
    for (const SourceTensor* tensor : tensors_called(model, word)) {
      if (taken.insert(tensor->name).second) tensors.push_back(tensor);
    }
  }
  return tensors;
}

/// A copy, since the new outputs go before the states.
Graph with_outputs(const ImportedModel& model, const Tensors& tensors) {
  Graph graph;
  for (const Requirement& fact : model.graph.requirements()) graph.require(fact);
  const auto copy_of = [&](Value value) { return graph.nodes()[value->id]; };
  for (const Value node : model.graph.nodes()) {
    std::vector<Value> operands(node->operands.size());
    std::ranges::transform(node->operands, operands.begin(), copy_of);
    graph.set_origins(node->origins);
    graph.add(node->op, std::move(operands));
  }
  const std::span outputs(model.graph.outputs());
  for (const auto& [name, value] : outputs.first(outputs.size() - model.state_count))
    graph.output(name, copy_of(value));
  for (const SourceTensor* tensor : tensors) {
    graph.set_origins(tensor->value->origins);
    graph.output(tensor->name, cast(copy_of(tensor->value), tensor->declared));
  }
  for (const auto& [name, value] : outputs.last(model.state_count))
    graph.output(name, copy_of(value));
  return graph;
}

/// What it fetches has no type until a run.
class DeferredFetch final : public DeferredModel {
 public:
  DeferredFetch(std::shared_ptr<const DeferredModel> model, const Tensors& tensors)
      : DeferredModel(*model), model_(std::move(model)) {
    for (const SourceTensor* tensor : tensors) {
      names_.push_back(tensor->name);
      outputs.push_back({tensor->name, tensor->declared, {}});
    }
  }

  std::string key_of(std::span<const TensorView> views) const override {
    return model_->key_of(views);
  }
  ImportedModel import_for(std::span<const TensorView> views) const override {
    return with_fetched(model_->import_for(views), names_);
  }

 private:
  std::shared_ptr<const DeferredModel> model_;
  std::vector<std::string> names_;
};

}  // namespace

ImportedModel with_fetched(ImportedModel model, std::span<const std::string> wanted) {
  if (wanted.empty()) return model;
  const Tensors tensors = new_outputs(model, wanted);
  if (model.deferred) {
    model.deferred = std::make_shared<DeferredFetch>(model.deferred, tensors);
  } else {
    model.graph = with_outputs(model, tensors);
  }
  model.tensors.clear();
  return model;
}

}  // namespace pippin
