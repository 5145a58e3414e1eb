#include "passes/probes.h"

#include <algorithm>

namespace pippin {
namespace {

/// No importer accepts an op of this type.
constexpr std::string_view kProbeType = "%probe";

struct ProbeOrigin : SourceOp {
  Probe see;
};

bool is_probe(const std::shared_ptr<const SourceOp>& origin) { return origin->type == kProbeType; }

/// The first origin speaks for a node, so it is never a probe.
void attach(Value value, const std::shared_ptr<const SourceOp>& probe) {
  if (!value->origins.empty() && !value->operands.empty())
    value.graph().add_origins(value, {probe});
}

}  // namespace

void attach_probe(Value value, Probe probe) {
  attach(value, std::make_shared<ProbeOrigin>(
                    ProbeOrigin{{std::string(kProbeType), {}}, std::move(probe)}));
}

bool is_probed(Value value) { return std::ranges::any_of(value->origins, is_probe); }

void show_to_probes(Value value, const Tensor& elements) {
  for (const auto& origin : value->origins) {
    if (is_probe(origin)) static_cast<const ProbeOrigin&>(*origin).see(elements);
  }
}

Origins without_probes(Origins origins) {
  std::erase_if(origins, is_probe);
  return origins;
}

Value carry_probes(Value source, Value copy) {
  for (const auto& origin : source->origins) {
    if (is_probe(origin)) attach(copy, origin);
  }
  return copy;
}

}  // namespace pippin
