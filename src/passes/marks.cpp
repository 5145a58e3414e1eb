#include "ops/elementwise.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace pippin {

Graph drop_marks(const Graph& graph) {
  return rewrite(graph, [](Value value) { return value.as<Mark>() ? value.operand(0) : Value(); });
}

}  // namespace pippin
