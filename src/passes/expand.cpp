#include "passes/passes.h"
#include "passes/rewrite.h"

namespace pippin {

Graph expand(Graph graph, const std::function<bool(Value)>& is_supported) {
  return rewrite_fully(std::move(graph), [&](Value value) {
    const bool stays = !value->op.is_composite() || is_supported(value);
    return stays ? Value() : value->op.decompose(value->operands);
  });
}

}  // namespace pippin
