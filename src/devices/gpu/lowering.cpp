#include "devices/gpu/lowering.h"

#include <algorithm>

#include "ops/delta_rule.h"
#include "ops/dequantize.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/overwrite.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/reinterpret.h"
#include "ops/suppression.h"
#include "passes/passes.h"

namespace pippin::gpu {
namespace {

Bind lower_concat(const Fusion& fusion, Unit&) {
  return [node = fusion.alone](ScriptWriter& writer) { writer.binder.concatenate(node); };
}

Bind lower_overwrite(const Fusion& fusion, Unit&) {
  return [node = fusion.alone](ScriptWriter& writer) { writer.binder.overwrite(node); };
}

Bind lower_reinterpret(const Fusion& fusion, Unit&) {
  return [node = fusion.alone](ScriptWriter& writer) {
    Place source = writer.binder.read(node.operand(0));
    source.dtype = node.dtype();
    writer.binder.copy(source, writer.binder.write_dense(node));
  };
}

Bind lower_on_host(const Fusion& fusion, Unit&) {
  return [node = fusion.alone](ScriptWriter& writer) { writer.evaluate_on_host(node); };
}

struct Kernel {
  std::string_view name;
  Bind (*lower)(const Fusion&, Unit&) = nullptr;
};

/// For an op that runs alone.
Kernel kernel_for(Value node) {
  if (op_of<Attention>(node)) return {"attention", lower_attention};
  if (op_of<Pool>(node)) return {"pool", lower_pool};
  if (op_of<Dequantize>(node)) return {"dequantize", lower_dequantize};
  if (node.as<Extract>()) return {"extract", lower_extract};
  if (node.as<Gather>()) return {"gather", lower_gather};
  if (node.as<FlatIndex>()) return {"flat_index", lower_flat_index};
  if (node.as<Scatter>()) return {"scatter", lower_scatter};
  if (node.as<ArgSort>()) return {"argsort", lower_argsort};
  if (node.as<CumSum>()) return {"cumsum", lower_cumsum};
  if (node.as<Recurrent>()) return {"recurrent", lower_recurrent};
  if (node.as<DeltaRule>()) return {"delta_rule", lower_delta_rule};
  if (node.as<Suppress>()) return {"suppress", lower_suppress};
  if (node.as<Uniform>()) return {"uniform", lower_uniform};
  if (node.as<Iota>()) return {"fill", lower_iota};
  if (node.as<Dims>() || node.as<FreshKey>()) return {"fill", lower_on_host};
  if (node.as<Overwrite>()) return {"overwrite", lower_overwrite};
  if (node.as<Reinterpret>()) return {"copy", lower_reinterpret};
  if (node.as<Concat>()) return {"concat", lower_concat};
  return {};
}

Kernel kernel_for(const Fusion& fusion) {
  if (fusion.alone) return kernel_for(fusion.alone);
  if (!fusion.anchors.empty()) {
    return {op_of<Conv>(fusion.anchors[0]) ? "conv" : "matmul", lower_product};
  }
  return fusion.by_rows ? Kernel{"rows", lower_rows} : Kernel{"elementwise", lower_elementwise};
}

/// A product with a narrow result is meant for a library, so what follows it had better join the
/// next kernel.
bool can_anchor(Value node, std::span<const Value> others) {
  return others.empty() && is_product(node) && !is_narrow(node.dtype());
}

bool is_in_text(Value node, size_t operand) {
  return node->op.flags().elementwise && is_immediate(node.operand(operand));
}

Fusion by_itself(Value node) {
  Fusion fusion{.stores = {node}, .shape = node.shape(), .by_rows = node.as<Reduce>() != nullptr};
  for (size_t i = 0; i < node->operands.size(); ++i) {
    const Value operand = node.operand(i);
    if (!is_in_text(node, i) && std::ranges::count(fusion.reads, operand) == 0) {
      fusion.reads.push_back(operand);
    }
  }
  if (node.as<Concat>()) {
    fusion.alone = node;
  } else if (is_product(node)) {
    fusion.anchors = {node};
  } else {
    fusion.body = {node};
    fusion.loads = fusion.reads;
  }
  return fusion;
}

std::vector<Fusion> fusions_of(const Graph& graph) {
  std::vector<Fusion> fusions;
  for (Fusion& fusion : fuse(graph, {can_anchor, is_in_text})) {
    if ((fusion.alone && is_product(fusion.alone)) ||
        (fusion.by_rows && !is_short_enough(fusion))) {
      for (const Value node : fusion.nodes()) {
        if (!node->op.is_view()) fusions.push_back(by_itself(node));
      }
    } else {
      fusions.push_back(std::move(fusion));
    }
  }
  return fusions;
}

const Graph& checked(const Graph& graph) {
  for (const Value node : graph.nodes()) {
    if (has_kernel(node)) continue;
    within(describe(node->origins), [&] { fail("a GPU has no kernel for {}", node->op.name()); });
  }
  return graph;
}

}  // namespace

bool has_kernel(Value node) {
  if (node.as<Attention>()) return node.operand(1).dtype() == DType::f32;
  if (const auto* op = node.as<Dequantize>(); op && op->has_mask) {
    return node.operand(1).as<Constant>() != nullptr;
  }
  return node.as<Input>() || node.as<Constant>() || node->op.is_view() ||
         node->op.flags().elementwise || node.as<Reduce>() || is_product(node) ||
         kernel_for(node).lower;
}

Lowering::Lowering(const Graph& source, Target target, bool narrow)
    : graph(retype(prepare_fusion(checked(source)), narrow)),
      fusions(fusions_of(graph)),
      unit(target),
      copier(add_copier(unit)) {
  for (const Fusion& fusion : fusions) {
    const Kernel kernel = kernel_for(fusion);
    kernels.push_back(describe_kernel(std::string(kernel.name), fusion.nodes()));
    binds.push_back(kernel.lower(fusion, unit));
  }
}

}  // namespace pippin::gpu
