#include "devices/cpu/compressed_view.h"

#include <numeric>

#include "devices/cpu/depthwise.h"
#include "ops/experts.h"
#include "ops/ops.h"

namespace pippin::cpu {
namespace {

/// Room for a scale that is a view of a cast of a compressed constant with a compressed table.
constexpr int kMaxConstantDepth = 6;
/// The leaf kernel indexes tables with i32.
constexpr int64_t kMaxTableElements = int64_t{1} << 30;

bool is_constant(Value value, int depth = 0) {
  if (value.as<Constant>()) return true;
  const bool is_plain = value.as<Dequantize>() || value.as<Cast>() || value->op.is_view();
  return is_plain && depth < kMaxConstantDepth && value->op.is_fixed() &&
         std::ranges::all_of(
             value->operands, [&](Value operand) { return is_constant(operand, depth + 1); });
}

/// For a value that `is_constant`.
Literal dense_literal(Value value) {
  const auto* constant = value.as<Constant>();
  if (constant && constant->value.view.is_dense()) return constant->value;

  const Extents shape = evaluate(value.shape(), {});
  std::vector<Literal> operands;
  std::vector<TensorView> views;
  for (const Value operand : value->operands) {
    views.push_back(operands.emplace_back(dense_literal(operand)).view);
  }
  if (value.as<Reshape>()) return {operands[0].storage, {views[0].data, value.dtype(), shape}};
  const Tensor result(value.dtype(), shape);
  value->op.evaluate({views, result, {}});
  return Literal::of(result);
}

/// A `Dequantize` of constants, and the elements of it that some value shows.
struct Traced {
  Value source;
  Layout layout;
  bool is_rounded = false;
};

std::optional<Traced> trace(Value value) {
  std::vector<Value> views;
  bool meets_f16 = false;
  for (; !value.as<Dequantize>(); value = value.operand(0)) {
    const DType as = value.as<Mark>() ? value.as<Mark>()->as : value.dtype();
    if (value.as<Reshape>() || value.as<Transpose>() || value.as<Slice>()) {
      views.push_back(value);
    } else if ((value.as<Cast>() || value.as<Mark>()) && (as == DType::f16 || as == DType::f32)) {
      meets_f16 |= as == DType::f16;
    } else {
      return std::nullopt;
    }
  }
  if (!is_constant(value)) return std::nullopt;

  Layout layout = Layout::dense(value.as<Dequantize>()->shape);
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    if (!(*view)->op.is_fixed()) return std::nullopt;
    const auto next = (*view)->op.view(layout, evaluate(view->shape(), {}), {});
    if (!next) return std::nullopt;
    layout = *next;
  }
  if (element_count(layout.shape) == 0) return std::nullopt;
  return Traced{value, layout, meets_f16 && value.dtype() == DType::f32};
}

/// One matrix, whose rows are the axes from `first` up to `last`, and whose columns are the rest.
CompressedView with_rows(const Traced& traced, size_t first, size_t last) {
  CompressedView view{traced.source, traced.layout.offset};
  view.is_rounded = traced.is_rounded;
  for (size_t axis = 0; axis < traced.layout.shape.size(); ++axis) {
    Layout& side = axis >= first && axis < last ? view.rows : view.columns;
    side.shape.push_back(traced.layout.shape[axis]);
    side.strides.push_back(traced.layout.strides[axis]);
  }
  return view;
}

CompressedView as_weights(Value product, Traced traced) {
  const auto [weights, matrix_axes] =
      WeightView::of(product, {nullptr, DType::f32, traced.layout.shape, traced.layout.strides});
  traced.layout = {weights.shape, weights.strides, traced.layout.offset};
  CompressedView view = with_rows(traced, matrix_axes, weights.rank() - 1);
  view.matrices = element_count(leading(weights.shape, matrix_axes));
  return view;
}

/// Strips pad both rows and columns, so the squarest matrix wastes least.
CompressedView as_squarest(const Traced& traced) {
  const Extents& shape = traced.layout.shape;
  const auto shorter_side = [&](int axis) {
    return std::min(element_count(leading(shape, axis)), element_count(trailing(shape, axis)));
  };
  int best = 0;
  for (const int axis : all_axes(shape.size())) {
    if (shorter_side(axis) > shorter_side(best)) best = axis;
  }
  return with_rows(traced, 0, best);
}

/// Whether the view's steps that are no multiple of `unit` never add up to a carry past one.
bool stays_within(const CompressedView& view, int64_t unit) {
  Range reached{view.origin % unit, view.origin % unit + 1};
  for (const Layout* side : {&view.rows, &view.columns}) {
    for (size_t axis = 0; axis < side->shape.size(); ++axis) {
      const int64_t step = side->strides[axis];
      if (step % unit != 0)
        (step < 0 ? reached.begin : reached.end) += (side->shape[axis] - 1) * step;
    }
  }
  return reached.begin >= 0 && reached.end <= unit;
}

/// Whether the index along a source axis, of `size` elements `stride` apart, follows from the row
/// alone or from the column alone. Only a reshape can make it depend on both.
bool follows_one_side(const CompressedView& view, int64_t size, int64_t stride) {
  // A step leaves the index alone if it goes right round the axis, or stays within a part of one
  // stride, such as one that the other side steps over.
  const auto leaves_alone = [&](const Layout& side, const Layout& other) {
    return std::ranges::all_of(all_axes(side.shape.size()), [&](int axis) {
      const int64_t step = side.strides[axis];
      const auto is_within = [&](int64_t length) {
        const int64_t unit = std::gcd(length, stride);
        return step % unit != 0 && stays_within(view, unit);
      };
      return side.shape[axis] == 1 || step % (size * stride) == 0 || is_within(stride) ||
             std::ranges::any_of(other.strides, is_within);
    });
  };
  return leaves_alone(view.rows, view.columns) || leaves_alone(view.columns, view.rows);
}

bool fits_strips(const CompressedView& view) {
  const Compressed tensor = Compressed::of(view.source);
  if (tensor.table && element_count(tensor.table->shape()).value() > kMaxTableElements)
    return false;
  const Extents strides = dense_strides(tensor.shape);
  return std::ranges::all_of(all_axes(strides.size()), [&](int axis) {
    const auto is_cut = [&](std::optional<Value> part) { return part && part->dim(axis) != 1; };
    const bool has_vectors = tensor.table && tensor.table->dim(-1) != 1;
    const bool matters =
        is_cut(tensor.table) || is_cut(tensor.scale) || (has_vectors && axis == tensor.vector_axis);
    return !matters || follows_one_side(view, tensor.shape[axis], strides[axis]);
  });
}

std::optional<CompressedView> view_for(Value node) {
  if (node.as<Dequantize>()) {
    if (const auto traced = trace(node)) return as_squarest(*traced);
  } else if (const auto* gather = node.as<Gather>()) {
    // Slices that are shorter than a vector would be mostly padding.
    const auto traced = trace(node.operand(0));
    if (traced && element_count(trailing(traced->layout.shape, gather->axis + 1)) >= kMaxLanes)
      return with_rows(*traced, 0, gather->axis + 1);
  } else if ((node.as<MatMul>() || node.as<ExpertMatMul>() || node.as<Conv>()) &&
             node.dtype() == DType::f32 && !is_depthwise(node)) {
    if (const auto traced = trace(node.operand(1))) return as_weights(node, *traced);
  }
  return std::nullopt;
}

}  // namespace

std::optional<CompressedView> CompressedView::of(Value node) {
  const auto view = view_for(node);
  return view && fits_strips(*view) ? view : std::nullopt;
}

std::vector<int64_t> offsets_in(const Layout& layout, int64_t origin) {
  std::vector<int64_t> offsets;
  offsets.reserve(element_count(layout.shape));
  for_each_index(layout.shape, [&](const Extents& index) {
    offsets.push_back(origin + offset_of(index, layout.strides));
  });
  return offsets;
}

bool reads_compressed(Value node, size_t operand) {
  return (node.as<Dequantize>() || operand == (node.as<Gather>() ? 0 : 1)) &&
         CompressedView::of(node);
}

std::vector<Literal> operand_literals(const CompressedView& view) {
  std::vector<Literal> literals;
  for (const Value operand : view.source->operands) literals.push_back(dense_literal(operand));
  return literals;
}

}  // namespace pippin::cpu
