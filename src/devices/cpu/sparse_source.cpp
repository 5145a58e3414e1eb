#include "devices/cpu/sparse_source.h"

#include <cmath>
#include <numbers>

#include "devices/cpu/compressed_view.h"

namespace pippin::cpu {
namespace {

/// Weights of which half are zeros show none in this many once in 4,096 times.
constexpr int64_t kFirstSamples = 12;
/// The estimate's standard error is then about 0.01.
constexpr int64_t kSamples = 2048;

std::optional<SparseSource> with_mask(const CompressedView& view) {
  const Dequantize& op = *view.source.as<Dequantize>();
  if (!op.has_mask || op.has_table || op.has_scale || !is_float(view.source.dtype()))
    return std::nullopt;
  const std::vector<Literal> operands = operand_literals(view);
  const Packing packing{view.is_rounded ? DType::f16 : view.source.dtype(), view.matrices,
                        element_count(view.rows.shape),
                        element_count(view.columns.shape) / view.matrices};
  return SparseSource{packing, operands[0], operands[1], view.origin, view.rows, view.columns};
}

SparseSource with_every_element(Value product, const Literal& weights) {
  const WeightView matrices = WeightView::of(product, weights.view);
  const TensorView& view = matrices.view;
  SparseSource source{matrices.packing(), weights};
  for (const int axis : all_axes(view.rank())) {
    const bool is_row = axis >= matrices.matrix_axes && axis + 1 < std::ssize(view.shape);
    Layout& side = is_row ? source.rows : source.columns;
    side.shape.push_back(view.shape[axis]);
    side.strides.push_back(view.strides[axis]);
  }
  return source;
}

/// The offset of an element, in a sequence that an irrational `step` spreads evenly and keeps out
/// of phase with any pattern.
int64_t sampled(const Layout& side, int64_t sample, double step) {
  const double share = std::fmod(0.5 + static_cast<double>(sample) * step, 1);
  const auto index = static_cast<int64_t>(share * static_cast<double>(element_count(side.shape)));
  return offset_of(index_of(index, side.shape), side.strides);
}

}  // namespace

std::optional<SparseSource> SparseSource::of(Value product) {
  if (const auto view = CompressedView::of(product)) return with_mask(*view);
  const auto weights = constant_weights(product);
  if (!weights || weights->view.element_count() == 0) return std::nullopt;
  return with_every_element(product, *weights);
}

double SparseSource::density() const {
  const auto share = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  if (mask) return share(values.view.element_count(), BitStream(mask->view).size());

  const TensorView& view = values.view;
  int64_t samples = 0;
  int64_t nonzeros = 0;
  for (; samples < (nonzeros == samples ? kFirstSamples : kSamples); ++samples) {
    const int64_t place =
        sampled(rows, samples, std::numbers::phi) + sampled(columns, samples, std::numbers::sqrt2);
    nonzeros += read_as<float>(view.dtype, view.data, place) != 0 ? 1 : 0;
  }
  // Each sample maps the pages around it too, which would add up over a model's layers.
  const Range elements = reach(view.shape, view.strides);
  const auto* start = static_cast<const std::byte*>(view.data);
  values.storage->release(
      {start + elements.begin * size_of(view.dtype), start + elements.end * size_of(view.dtype)});
  return share(nonzeros, samples);
}

}  // namespace pippin::cpu
