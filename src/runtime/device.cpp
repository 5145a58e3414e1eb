#include "runtime/device.h"

#include <set>

#include "base/error.h"

namespace pippin {

std::string Device::refusal(Value node) const {
  return text("no kernel for {} on {}", node->op.name(), node.dtype());
}

KernelInfo describe_kernel(std::string name, std::vector<Value> nodes) {
  Origins origins;
  std::set<const SourceOp*> seen;
  for (const Value node : nodes) {
    for (const auto& origin : node->origins) {
      if (seen.insert(origin.get()).second) origins.push_back(origin);
    }
  }
  return {std::move(name), std::move(nodes), std::move(origins)};
}

}  // namespace pippin
