#include "tools/compare/trace.h"

#include <algorithm>
#include <cmath>

#include "ops/control.h"
#include "ops/random.h"
#include "passes/probes.h"
#include "runtime/session.h"
#include "tools/compare/stepper.h"

namespace pippin {
namespace {

/// What a witness will show.
using Promise = std::map<std::string, DType>;

/// coremltools renames the results of the ops that it converts to f16.
std::string without_f16_suffix(std::string name) {
  constexpr std::string_view kSuffix = "_cast_fp16";
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return name;
}

bool has_measured_size(Value value) {
  Symbols symbols;
  for (const Dim& size : value.shape()) size.collect_symbols(symbols);
  return std::ranges::any_of(symbols, is_new_symbol);
}

bool draws_fresh_numbers(const Stepper::Piece& piece) {
  return std::ranges::any_of(piece.members, [](Value node) { return node.as<FreshKey>(); });
}

/// The specimen's tensors that the witness shows too, and what it calls them.
struct Pairing {
  Pairing(const Specimen& specimen, const Promise& promise, bool is_one_model) {
    std::map<std::string, std::string> by_stem;
    for (const auto& [name, dtype] : promise) by_stem.emplace(without_f16_suffix(name), name);
    std::set<int> nodes;
    std::set<std::string> ops;
    for (const SourceTensor* tensor : specimen.activations()) {
      auto shown = promise.find(tensor->name);
      const bool is_first_result = ops.insert(tensor->op.name).second;
      if (shown == promise.end() && !is_one_model) {
        const auto stem = by_stem.find(without_f16_suffix(tensor->name));
        if (stem != by_stem.end()) {
          shown = promise.find(stem->second);
        } else if (is_first_result) {
          shown = promise.find(tensor->op.name);
        }
      }
      if (shown == promise.end() || is_float(shown->second) != is_float(tensor->declared) ||
          !nodes.insert(tensor->value->id).second)
        continue;
      stops.push_back(tensor);
      names[tensor] = shown->first;
      ++uses[shown->first];
    }
  }

  std::vector<const SourceTensor*> stops;
  std::map<const SourceTensor*, std::string> names;
  std::map<std::string, int> uses;
};

class Tracer {
 public:
  enum class Witness : uint8_t { baseline, candidate };

  Tracer(const Specimen& specimen, const Promise& promise, Witness witness, TraceRules rules)
      : rules_(rules),
        pairing_(specimen, promise, rules.is_one_model),
        stepper_(specimen, pairing_.stops),
        witness_(witness),
        is_constant_(constant_nodes(specimen.source.graph)),
        witnessed_(stepper_.values()) {}

  bool wants(const std::string& name) const { return pairing_.uses.contains(name); }

  /// They may come in any order, but are kept until their turn.
  void see(const std::string& name, const Tensor& tensor) {
    if (wants(name)) waiting_.emplace(name, tensor);
    const auto has_come = [&](const SourceTensor* result) {
      return waiting_.contains(pairing_.names.at(result));
    };
    while (stepper_.next() && std::ranges::all_of(stepper_.next()->results, has_come)) step();
  }

  TracedTensors take() {
    TracedTensors trace{.random_ops = std::move(random_ops_)};
    for (const SourceTensor* stop : pairing_.stops) {
      const auto row = rows_.find(stop->value->id);
      if (row == rows_.end()) continue;
      if (namesakes_.contains(row->first)) {
        trace.namesakes.push_back(row->second.counterpart);
      } else {
        trace.tensors.push_back(std::move(row->second));
      }
    }
    return trace;
  }

 private:
  Difference between(const Tensor& stepped, const Tensor& shown) const {
    return witness_ == Witness::baseline ? difference(shown, stepped) : difference(stepped, shown);
  }

  std::vector<std::string> unseen_ops(const Stepper::Piece& piece) const {
    std::set<std::string> listed{piece.results[0]->op.name};
    std::vector<std::string> names;
    for (const Value node : piece.members) {
      if (is_constant_[node->id] || node->origins.empty()) continue;
      if (listed.insert(node->origins[0]->name).second) names.push_back(node->origins[0]->name);
    }
    return names;
  }

  Tensor take_shown(const std::string& name) {
    Tensor shown = waiting_.at(name);
    if (--pairing_.uses.at(name) == 0) {
      pairing_.uses.erase(name);
      waiting_.erase(name);
    }
    return shown;
  }

  bool is_unrelated(const Difference& found) const {
    constexpr double kUnrelated = 0.5;
    return !rules_.is_one_model && std::isfinite(found.error) &&
           found.error > std::max(kUnrelated, rules_.tolerance);
  }

  bool is_namesake(Value value, const Difference& found) const {
    if (found.shapes_agree()) return rules_.outputs_agree && is_unrelated(found);
    return !rules_.is_one_model && !has_measured_size(value);
  }

  /// For a piece whose result agrees. Returns whether that shows an operand to be a namesake.
  bool unmask_operands(const Stepper::Piece& piece) {
    bool has_namesake = false;
    for (const Value operand : piece.operands) {
      const auto row = rows_.find(operand->id);
      if (rules_.outputs_agree || row == rows_.end() || !is_unrelated(row->second.difference))
        continue;
      namesakes_.insert(operand->id);
      has_namesake = true;
    }
    return has_namesake;
  }

  void step() {
    const Stepper::Piece& piece = *stepper_.next();
    const auto [results, from_witness] = stepper_.step(witnessed_);
    for (size_t i = 0; i < piece.results.size(); ++i) {
      const SourceTensor& tensor = *piece.results[i];
      const int id = tensor.value->id;
      const std::string& name = pairing_.names.at(&tensor);
      const Tensor shown = take_shown(name);
      ComparedTensor row{tensor.op.type,
                         tensor.op.name,
                         tensor.name,
                         between(results[i], shown),
                         NAN,
                         NAN,
                         unseen_ops(piece),
                         name};
      const bool is_misled = row.difference.error <= rules_.tolerance && unmask_operands(piece);
      if (!from_witness.empty() && !is_misled) {
        const bool is_same = from_witness[i].data() == results[i].data();
        row.own_error = is_same ? row.difference.error : between(from_witness[i], shown).error;
        row.inherited_error = is_same ? 0 : between(results[i], from_witness[i]).error;
      }
      if (is_namesake(tensor.value, row.difference)) {
        namesakes_.insert(id);
        if (!from_witness.empty()) witnessed_[id] = from_witness[i];
      } else if (row.difference.shapes_agree()) {
        const auto kept = std::make_shared<Tensor>(converted(shown, results[i].dtype()));
        witnessed_[id] = {kept->dtype(), results[i].shape(), kept->data(), kept};
        if (draws_fresh_numbers(piece) && row.unseen_ops.empty()) {
          stepper_.replace(tensor.value, witnessed_[id]);
          random_ops_.push_back(row.op_name);
          continue;
        }
      }
      rows_.emplace(id, std::move(row));
    }
    for (const Value value : piece.spent) witnessed_.erase(value->id);
  }

  TraceRules rules_;
  Pairing pairing_;
  Stepper stepper_;
  Witness witness_;
  std::vector<bool> is_constant_;  // By node.
  Stepper::Values witnessed_;
  std::map<std::string, Tensor> waiting_;
  std::map<int, ComparedTensor> rows_;  // By node, as is the next.
  std::set<int> namesakes_;
  std::vector<std::string> random_ops_;
};

/// The named constants of floats that the op behind a tensor reads.
std::vector<const SourceTensor*> weights_for(const Specimen& specimen, const std::string& name) {
  const std::vector<SourceTensor>& tensors = specimen.source.tensors;
  const std::vector<bool> is_constant = constant_nodes(specimen.source.graph);
  std::map<int, const SourceTensor*> named;
  for (const SourceTensor& tensor : tensors) named.emplace(tensor.value->id, &tensor);
  const auto result = std::ranges::find(tensors, name, &SourceTensor::name);
  if (result == tensors.end()) return {};

  std::vector<const SourceTensor*> weights;
  std::set<int> seen;
  std::vector<Value> pending{result->value};
  while (!pending.empty()) {
    const Value node = pending.back();
    pending.pop_back();
    if (!seen.insert(node->id).second) continue;
    if (node == result->value || !named.contains(node->id)) {
      pending.insert(pending.end(), node->operands.rbegin(), node->operands.rend());
    } else if (is_constant[node->id] && is_float(node.dtype()) && static_extents(node.shape())) {
      weights.push_back(named.at(node->id));
    }
  }
  return weights;
}

Tensor elements_of(const Specimen& specimen, const SourceTensor* weight) {
  return Stepper(specimen, {&weight, 1}).step().results[0];
}

}  // namespace

TracedTensors trace_each_op(const Specimen& baseline, const Specimen& candidate, TraceRules rules) {
  std::vector<const SourceTensor*> stops = candidate.activations();
  Promise promise;
  for (const SourceTensor* tensor : stops) promise[tensor->name] = tensor->declared;
  Tracer tracer(baseline, promise, Tracer::Witness::candidate, rules);
  std::erase_if(stops, [&](const SourceTensor* tensor) { return !tracer.wants(tensor->name); });
  Stepper stepper(candidate, stops);
  while (const Stepper::Piece* piece = stepper.next()) {
    const std::vector<Tensor> results = stepper.step().results;
    for (size_t i = 0; i < piece->results.size(); ++i)
      tracer.see(piece->results[i]->name, results[i]);
  }
  return tracer.take();
}

/// A first run finds out what can be seen. The second is compared as it goes.
TracedTensors trace_fused(const Specimen& baseline, Specimen candidate, const Targets& targets,
                          TraceRules rules) {
  std::function<void(const std::string&, const Tensor&)> see;
  for (const SourceTensor* tensor : candidate.activations()) {
    attach_probe(tensor->value,
                 [&see, name = tensor->name](const Tensor& elements) { see(name, elements); });
  }
  const Executable model("", std::move(candidate.source), targets, candidate.compile);
  Session session(model);
  const auto run = [&] {
    std::vector<Tensor> arguments = candidate.arguments;
    for (Tensor& state : std::span(arguments).last(model.states.size()))
      state = Tensor::copy_of(state);
    const std::vector<Tensor> outputs = session.run(
        views_of(arguments), [](const Step& step, const Frame& frame) { step.run(frame); });
    for (size_t i = 0; i < outputs.size(); ++i) see(model.outputs[i].name, outputs[i]);
  };

  Promise promise;
  see = [&](const std::string& name, const Tensor& elements) { promise[name] = elements.dtype(); };
  run();
  Tracer tracer(baseline, promise, Tracer::Witness::candidate, rules);
  see = [&](const std::string& name, const Tensor& elements) { tracer.see(name, elements); };
  run();
  return tracer.take();
}

TracedTensors trace_against(std::span<const NamedTensor> saved, const Specimen& candidate,
                            TraceRules rules) {
  Promise promise;
  for (const auto& [name, tensor] : saved) promise.emplace(name, tensor.dtype());
  Tracer tracer(candidate, promise, Tracer::Witness::baseline, rules);
  for (const auto& [name, tensor] : saved) tracer.see(name, tensor);
  return tracer.take();
}

std::vector<ComparedWeight> differing_weights(const Specimen& baseline, const Specimen& candidate,
                                              const ComparedTensor& tensor) {
  std::vector<const SourceTensor*> others = weights_for(candidate, tensor.counterpart);
  std::vector<ComparedWeight> differing;
  for (const SourceTensor* weight : weights_for(baseline, tensor.name)) {
    const auto other = std::ranges::find(others, weight->value.shape(),
                                         [](const SourceTensor* w) { return w->value.shape(); });
    if (other == others.end()) continue;
    const double error =
        difference(elements_of(baseline, weight), elements_of(candidate, *other)).error;
    if (error > 0) differing.push_back({(*other)->name, error});
    others.erase(other);
  }
  return differing;
}

}  // namespace pippin
