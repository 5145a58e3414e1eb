#include "runtime/probe_steps.h"

#include "passes/probes.h"

namespace pippin {

ProbeSteps::ProbeSteps(const Graph& graph, Reader read) : read_(std::move(read)) {
  // A longer chain of views shows nothing new, and would take a deep stack.
  constexpr int kMaxViews = 16;
  std::map<int, int> views_below;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const int id = (*node)->id;
    if (is_probed(*node)) watched_.try_emplace(id, Watched{*node});
    if (!(*node)->op.is_view() || !watched_.contains(id) || views_below[id] == kMaxViews) continue;
    const Value source = node->operand(0);
    views_below[source->id] = std::max(views_below[source->id], views_below[id] + 1);
    watched_.try_emplace(source->id, Watched{source})
        .first->second.views.push_back(watched_.at(id));
  }
}

void ProbeSteps::add(Binder& binder, const Fusion& fusion) const {
  if (watched_.empty()) return;
  for (const Value result : fusion.alone ? std::vector{fusion.alone} : fusion.stores) {
    const auto found = watched_.find(result->id);
    if (found == watched_.end()) continue;
    binder.add({"probe", [read = read_, watched = found->second, place = binder.locate(result),
                          sizes = binder.bindings()](const Frame& frame) {
                  watched.show(read(frame, place), sizes);
                }});
  }
}

void ProbeSteps::Watched::show(const Tensor& elements, const Bindings& sizes) const {
  show_to_probes(value, elements);
  for (const Watched& view : views) {
    const Tensor viewed(view.value.dtype(), evaluate(view.value.shape(), sizes));
    view.value->op.evaluate({{&elements.view(), 1}, viewed, sizes});
    view.show(viewed, sizes);
  }
}

}  // namespace pippin
