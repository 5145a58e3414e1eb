#include "devices/cpu/packing.h"

#include "base/thread_pool.h"
#include "devices/cpu/block_strips.h"
#include "devices/cpu/compressed_strips.h"
#include "devices/cpu/loops.h"
#include "devices/cpu/sparse.h"
#include "ops/integer_products.h"
#include "ops/ops.h"
#include "ops/viewed_constant.h"

namespace pippin::cpu {
namespace {

/// Rows that are transposed at a time, so that their part of the strip stays in L1.
constexpr int64_t kBandRows = 64;

Extents part(const Extents& values, size_t begin, size_t end) {
  return Extents(std::span(values.begin() + begin, values.begin() + end));
}

PackPlan plan_plain(const KernelSet& kernels, int threads, Value product) {
  const Literal source = constant_weights(product).value();
  const WeightView weights = WeightView::of(product, source.view);
  const Packing packing = weights.packing();
  const auto pack = [=, &kernels](std::byte* packed) {
    parallel(threads, packing.depth == 0 ? 0 : packing.matrices * packing.strips(),
             [&](Tasks& own) {
               while (const auto task = own.next()) {
                 pack_strip(kernels, weights, *task / packing.strips(), *task % packing.strips(),
                            packed);
               }
             });
  };
  return {{packing, nullptr},
          {{source.storage, weights.view},
           text("cpu strips {}", weights.matrix_axes),
           packing.bytes(),
           pack}};
}

PackPlan plan_compressed(int threads, const CompressedView& view) {
  const std::vector<Literal> operands = operand_literals(view);
  const auto strips = within(describe(view.source->origins), [&] {
    return std::make_shared<const CompressedStrips>(view, operands, threads);
  });
  return {{strips->packing(), nullptr, strips}, strips->request(view, operands, threads)};
}

}  // namespace

WeightView WeightView::of(Value product, const TensorView& weights) {
  const Conv* conv = conv_of(product);
  if (!conv) return {weights, static_cast<int>(weights.rank()) - 2};

  // [outputs, channels, window...] becomes [groups, window..., channels, outputs of a group].
  const int64_t groups = conv->groups;
  const int64_t outputs = weights.shape[0] / groups;
  Layout layout{{groups}, {outputs * weights.strides[0]}};
  const auto append = [&](int64_t size, int64_t stride) {
    layout.shape.push_back(size);
    layout.strides.push_back(stride);
  };
  for (size_t axis = 2; axis < weights.rank(); ++axis)
    append(weights.shape[axis], weights.strides[axis]);
  append(weights.shape[1], weights.strides[1]);
  append(outputs, weights.strides[0]);
  return {view_at(weights, layout), 1};
}

Packing WeightView::packing() const {
  return {view.dtype, element_count(leading(view.shape, matrix_axes)),
          element_count(part(view.shape, matrix_axes, view.rank() - 1)), view.shape.back()};
}

void pack_strip(const KernelSet& kernels, const WeightView& weights, int64_t matrix, int64_t strip,
                std::byte* packed) {
  const TensorView& view = weights.view;
  const Packing packing = weights.packing();
  const int64_t size = size_of(view.dtype);
  const int64_t columns = packing.strip_columns(strip);
  const int64_t pitch = packing.strip_pitch(strip);
  std::byte* to = packed + packing.strip_offset(matrix, strip);
  if (pitch != columns) std::memset(to, 0, packing.depth * pitch * size);

  const size_t inner = view.rank() - 2;
  const int64_t origin =
      offset_of(index_of(matrix, leading(view.shape, weights.matrix_axes)), view.strides) +
      strip * kStripColumns * view.strides.back();
  const Extents outer_strides = part(view.strides, weights.matrix_axes, inner);
  for_each_index(part(view.shape, weights.matrix_axes, inner), [&](const Extents& outer) {
    for (int64_t row = 0; row < view.shape[inner]; row += kBandRows) {
      const int64_t rows = std::min(kBandRows, view.shape[inner] - row);
      const int64_t start = origin + offset_of(outer, outer_strides) + row * view.strides[inner];
      const Block from{static_cast<std::byte*>(view.data) + start * size, view.strides[inner],
                       view.strides.back()};
      copy_block(kernels, view.dtype, from, {to, pitch, 1}, rows, columns);
      to += rows * pitch * size;
    }
  });
}

int64_t PackedWeights::bytes() const {
  if (blocks) return strip_offset(*blocks, packing, packing.matrices, 0);
  return sparse ? sparse->starts.back() : compressed ? compressed->bytes() : packing.bytes();
}

std::optional<Literal> constant_weights(Value product) {
  const Value weights = product.operand(1);
  return widened(weights.dtype()) == DType::f32 ? viewed_constant(weights) : std::nullopt;
}

PackPlan plan_strips(const Machine& machine, Value node) {
  const auto view = CompressedView::of(node);
  return view ? plan_compressed(machine.threads, *view)
              : plan_plain(machine.kernels, machine.threads, node);
}

std::vector<PackedWeights> pack_constants(std::span<const PackPlan> plans) {
  std::vector<PackRequest> requests;
  std::vector<PackedWeights> results;
  for (const auto& [weights, request] : plans) {
    results.push_back(weights);
    requests.push_back(request);
  }
  const auto packed = packed_weights(requests);
  for (size_t i = 0; i < results.size(); ++i) results[i].data = packed[i];
  return results;
}

}  // namespace pippin::cpu
