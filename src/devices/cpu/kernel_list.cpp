#include "devices/cpu/kernel_list.h"

#include "devices/cpu/append.h"
#include "devices/cpu/block_strips.h"
#include "devices/cpu/blocked.h"
#include "devices/cpu/bottleneck.h"
#include "devices/cpu/byte_pool.h"
#include "devices/cpu/columns.h"
#include "devices/cpu/compressed_view.h"
#include "devices/cpu/delta_rule.h"
#include "devices/cpu/depthwise.h"
#include "devices/cpu/depthwise_gradient.h"
#include "devices/cpu/experts.h"
#include "devices/cpu/gradient_kernels.h"
#include "devices/cpu/matvec.h"
#include "devices/cpu/planar.h"
#include "devices/cpu/sparse.h"
#include "devices/cpu/to_peaks.h"
#include "devices/cpu/winograd.h"
#include "devices/cpu/winograd_gradient.h"
#include "devices/cpu/word_packing.h"
#include "ops/append.h"
#include "ops/attention_gradient.h"
#include "ops/delta_rule.h"
#include "ops/experts.h"
#include "ops/fft.h"
#include "ops/indexing.h"
#include "ops/integer_products.h"
#include "ops/moments.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/overwrite.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/recurrent_gradient.h"
#include "ops/resample.h"
#include "ops/suppression.h"
#include "ops/to_peaks.h"

namespace pippin::cpu {
namespace {

bool is_product(Value node) {
  return (node.as<MatMul>() || node.as<Conv>()) && node.dtype() == DType::f32;
}

bool is_recurrence(Value node) { return node.as<Recurrent>() && node.dtype() == DType::f32; }
bool is_delta_rule(Value node) { return node.as<DeltaRule>() && node.dtype() == DType::f32; }

/// Two matmuls of one input, such as a gated feed-forward pair, can share an epilogue. They share
/// their rows too, which compressed weights need in f32, and each type of block in its own form.
bool can_anchor(const KernelSet& kernels, Value node, std::span<const Value> others) {
  if (is_integer_product(node)) return others.empty();
  if (!is_product(node) || others.empty()) return is_product(node);
  const Value other = others[0];
  const auto block_type = [&](Value product) {
    const auto blocks = BlockView::of(kernels, product);
    return blocks ? blocks->type : nullptr;
  };
  return others.size() == 1 && node.as<MatMul>() && other.as<MatMul>() &&
         node.operand(0) == other.operand(0) &&
         node.operand(1).shape() == other.operand(1).shape() &&
         reads_compressed(node, 1) == reads_compressed(other, 1) &&
         block_type(node) == block_type(other);
}

bool is_packed_ahead(const KernelSet& kernels, Value node, size_t operand) {
  if (reads_compressed(node, operand) || (operand == 1 && BlockView::of(kernels, node)))
    return true;
  if (is_integer_product(node)) return operand % 2 == 1 && has_constant_codes(node);
  const bool has_weights = is_product(node) || is_recurrence(node) || node.as<ExpertMatMul>();
  return operand == 1 && has_weights && constant_weights(node);
}

template <class Op>
bool is_a(Value node) {
  return node.as<Op>() != nullptr;
}
bool is_expansion(Value node) { return node.as<Dequantize>() && CompressedView::of(node); }
bool is_source(Value node) { return node->operands.empty(); }

/// A program after a product of which `kTest` holds.
template <bool (*kTest)(Value)>
bool anchored(const Machine&, const Fusion& fusion) {
  return !fusion.anchors.empty() && kTest(fusion.anchors[0]);
}

template <bool (*kTest)(Value)>
bool alone(const Machine&, const Fusion& fusion) {
  return fusion.alone && kTest(fusion.alone);
}

/// Binds the first of these forms that accepts the layouts. The last accepts any.
template <auto kFirst, auto... kRest>
void either(const Binding& binding) {
  if constexpr (sizeof...(kRest) == 0) {
    kFirst(binding);
  } else if (!kFirst(binding)) {
    either<kRest...>(binding);
  }
}

constexpr decltype(Kernel::forms) as(auto... forms) { return {forms...}; }

constexpr auto kKernels = std::to_array<Kernel>({
    {"conv_int8", anchored<is_a<IntegerConv>>, bind_conv, plan_product},
    {"matmul_int8", anchored<is_a<IntegerMatMul>>, bind_matmul, plan_product},
    {"bottleneck", [](const Machine&, const Fusion& f) { return !f.upstream.empty(); },
     bind_bottleneck, plan_bottleneck},
    {"sparse", prefers_sparse, bind_sparse, plan_sparse},
    {"winograd", anchored<prefers_winograd>, bind_winograd, plan_winograd, as(), /*is_roomy=*/true},
    {"depthwise", anchored<is_depthwise>,
     either<bind_planar_conv, bind_blocked_depthwise, bind_depthwise>, plan_depthwise,
     as("planar", "blocked")},
    {"conv", anchored<is_a<Conv>>, either<bind_fed_winograd, bind_planar_conv, bind_conv>,
     plan_product, as("winograd", "planar", "conv_bf16")},
    {"matmul", anchored<is_a<MatMul>>, either<bind_matvec, bind_matmul>, plan_product,
     as("matvec", "matmul_bf16", "matmul_blocks")},
    {"rows", [](const Machine&, const Fusion& f) { return !f.alone && f.by_rows; },
     either<bind_columns, bind_program>, plan_strips, as("columns")},
    {"elementwise", [](const Machine&, const Fusion& f) { return !f.alone; }, bind_program},
    {"attention", alone<is_a<Attention>>, bind_attention},
    {"experts", alone<is_a<ExpertMatMul>>, bind_experts, plan_product},
    {"pool_int8", alone<is_byte_pool>, bind_byte_pool},
    {"pool", alone<is_a<Pool>>, either<bind_planar_pool, bind_blocked_pool, bind_pool>, plan_strips,
     as("planar", "blocked")},
    {"moments", alone<is_a<Moments>>, bind_moments},
    {"winograd_gradient", alone<is_winograd_gradient>, bind_winograd_gradient},
    {"depthwise_gradient", alone<is_depthwise_gradient>, bind_depthwise_gradient},
    {"attention_gradient", alone<is_a<AttentionGradient>>, bind_attention_gradient},
    {"recurrent_gradient", alone<is_a<RecurrentGradient>>, bind_recurrent_gradient},
    {"channel_sums", alone<is_a<ChannelSums>>, bind_channel_sums},
    {"to_peaks", alone<is_a<ToPeaks>>, bind_to_peaks},
    {"resample", alone<is_a<Resample>>, bind_resample},
    {"fft", alone<is_a<Fft>>, bind_fft},
    {"gather", alone<is_a<Gather>>, bind_gather},
    {"flat_index", alone<is_a<FlatIndex>>, bind_flat_index},
    {"scatter", alone<is_a<Scatter>>, bind_scatter},
    {"append", alone<is_a<Append>>, bind_append},
    {"argsort", alone<is_a<ArgSort>>, bind_argsort},
    {"cumsum", alone<is_a<CumSum>>, bind_cumsum},
    {"suppress", alone<is_a<Suppress>>, bind_suppress},
    {"uniform", alone<is_a<Uniform>>, bind_uniform},
    {"recurrent", alone<is_recurrence>, bind_recurrent},
    {"delta_rule", alone<is_delta_rule>, bind_delta_rule},
    {"dequantize", alone<is_expansion>, bind_dequantize},
    {"overwrite", alone<is_a<Overwrite>>,
     [](const Binding& b) { b.binder.overwrite(b.fusion.alone); }},
    {"concat", alone<is_a<Concat>>, [](const Binding& b) { b.binder.concatenate(b.fusion.alone); }},
    {"fill", alone<is_source>, bind_reference},
    {"reference", [](const Machine&, const Fusion&) { return true; }, bind_reference},
});

}  // namespace

std::span<const Kernel> kernel_list() { return kKernels; }

const Kernel& kernel_for(const Machine& machine, const Fusion& fusion, Choose choose) {
  return *std::ranges::find_if(kKernels, [&](const Kernel& kernel) {
    return (choose == Choose::fastest || !kernel.is_roomy) && kernel.takes(machine, fusion);
  });
}

FusionRules fusion_rules(const Machine& machine) {
  const auto kernels = std::cref(machine.kernels);
  return {std::bind_front(can_anchor, kernels), std::bind_front(is_packed_ahead, kernels)};
}

std::vector<Fusion> fusions_of(const Machine& machine, const Graph& graph) {
  return join_bottlenecks(machine, graph, fuse(graph, fusion_rules(machine)));
}

}  // namespace pippin::cpu
