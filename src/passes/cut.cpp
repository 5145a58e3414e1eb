#include "passes/cut.h"

#include <algorithm>
#include <numeric>

#include "ops/integer_products.h"
#include "ops/ops.h"
#include "ops/resample.h"

namespace pippin {
namespace {

/// The first spatial axis of a conv or a pool.
constexpr int kSpatial = 2;

Extents sizes_of(Value value) { return evaluate(value.shape(), {}); }

Shape with_size(Shape shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

}  // namespace

std::optional<Cut> Cut::of(Value node, int axis) {
  const Extents sizes = sizes_of(node);
  if (node->operands.empty() || sizes[axis] == 1 || element_count(sizes) == 0) return std::nullopt;
  Cut cut(node, axis);
  return cut.find_sources() ? std::optional(std::move(cut)) : std::nullopt;
}

bool Cut::find_sources() {
  const size_t count = sources_.size();
  const auto from_first = [&](Source source) { return (sources_[0] = source).has_value(); };

  if (node_->op.flags().elementwise || node_.as<Broadcast>()) {
    for (size_t i = 0; i < count; ++i) through_broadcast(i);
    return true;
  }
  if (node_.as<MatMul>() || node_.as<IntegerMatMul>() || node_.as<Attention>()) {
    // The result has the rows of the first operand, and of its zero point or an attention's bias.
    const size_t companion = node_.as<Attention>() ? 3 : 2;
    const bool is_batch = axis_ < node_.rank() - 2;
    for (size_t i = 0; i < count; ++i) {
      if (is_batch || i == 0 || i == companion) through_broadcast(i);
    }
    return axis_ < node_.rank() - 1;
  }
  if (const Conv* op = conv_of(node_)) {
    if (node_.as<IntegerConv>() && node_.operand(2).dim(axis_) != 1) return false;
    if (axis_ < kSpatial) return axis_ == 0 && from_first({axis_});
    return through_window(op->sliding, spatial(sizes_of(node_.operand(1))), 0);
  }
  if (const auto* op = node_.as<Pool>()) {
    if (axis_ < kSpatial) return from_first({axis_});
    return through_window(op->sliding, op->window, op->overhang_at(axis_ - kSpatial));
  }
  if (const auto* op = node_.as<Resample>()) return axis_ != op->axis && from_first({axis_});
  if (const auto* op = node_.as<Concat>()) {
    int64_t start = 0;
    for (size_t i = 0; i < count; ++i) {
      sources_[i] = {.axis = axis_, .lead = start};
      if (op->axis == axis_) start += node_.operand(i).dim(axis_).value();
    }
    return true;
  }
  if (const auto* op = node_.as<Gather>()) {
    const int indices = node_.operand(1).rank();
    if (axis_ < op->axis) return from_first({axis_});
    if (axis_ >= op->axis + indices) return from_first({axis_ - indices + 1});
    sources_[1] = {axis_ - op->axis};
    return true;
  }
  if (const auto* op = node_.as<Slice>()) {
    if (op->axis != axis_) return from_first({axis_});
    return op->step == 1 && from_first({.axis = axis_, .lead = -op->start.value()});
  }
  if (const auto* op = node_.as<Transpose>()) return from_first({op->order[axis_]});
  if (node_.as<Reduce>()) return from_first({axis_});  // A reduced axis has size 1.
  return node_.as<Reshape>() && through_reshape();
}

/// Refuses padding so wide that a band might read nothing else.
bool Cut::through_window(const Sliding& sliding, const Extents& window, const Dim& overhang) {
  const int a = axis_ - kSpatial;
  const int64_t extent = sliding.extent(a, window[a]).value();
  const int64_t before = sliding.before[a].value();
  sources_[0] = {axis_, sliding.strides[a], 1, before, extent - sliding.strides[a]};
  return std::max(before, (sliding.after[a] + overhang).value()) < extent;
}

/// The operand needs an axis with as many elements in front of it as ours has.
bool Cut::through_reshape() {
  const Extents from = sizes_of(node_.operand(0));
  const Extents to = sizes_of(node_);
  for (const int axis : all_axes(from.size())) {
    if (from[axis] == 1 || element_count(leading(from, axis)) != element_count(leading(to, axis_)))
      continue;
    const int64_t theirs = element_count(trailing(from, axis + 1));
    const int64_t ours = element_count(trailing(to, axis_ + 1));
    sources_[0] = {axis, ours / std::gcd(ours, theirs), theirs / std::gcd(ours, theirs)};
    return true;
  }
  return false;
}

void Cut::through_broadcast(size_t operand) {
  const Value x = node_.operand(operand);
  const int axis = axis_ - (node_.rank() - x.rank());
  if (axis >= 0 && x.dim(axis) != 1) sources_[operand] = {axis};
}

Range Cut::rows_reached(size_t operand, Range rows) const {
  const auto& [axis, times, over, lead, overlap] = sources_[operand].value();
  return {rows.begin / over * times - lead, rows.end / over * times - lead + overlap};
}

Range Cut::rows_read(size_t operand, Range rows) const {
  const int64_t size = node_.operand(operand).dim(sources_[operand].value().axis).value();
  const Range reached = rows_reached(operand, rows);
  return {std::clamp<int64_t>(reached.begin, 0, size), std::clamp<int64_t>(reached.end, 0, size)};
}

Op Cut::op_for(Range rows) const {
  if (node_.as<Reshape>()) return Reshape{with_size(node_.shape(), axis_, rows.size())};
  if (node_.as<Broadcast>()) return Broadcast{with_size(node_.shape(), axis_, rows.size())};
  if (axis_ < kSpatial || (!conv_of(node_) && !node_.as<Pool>())) return node_->op;

  // Only a band at an edge keeps any padding.
  const int a = axis_ - kSpatial;
  const Range reached = rows_reached(0, rows);
  const Range read = rows_read(0, rows);
  const int64_t beyond = reached.end - read.end;
  const auto trim = [&](Sliding& sliding) {
    sliding.before[a] = read.begin - reached.begin;
    sliding.after[a] = min(sliding.after[a], beyond);
  };
  if (const Conv* conv = conv_of(node_)) {
    Conv op = *conv;
    trim(op.sliding);
    if (const auto* integer = node_.as<IntegerConv>()) return IntegerConv{op, integer->to};
    return op;
  }
  Pool op = *node_.as<Pool>();
  trim(op.sliding);
  if (!op.overhang.empty()) op.overhang[a] = beyond - op.sliding.after[a];
  return op;
}

Value Cut::build(Range rows, std::vector<Value> operands) const {
  const bool is_slice_of_rows = node_.as<Slice>() && node_.as<Slice>()->axis == axis_;
  if (is_slice_of_rows || (node_.as<Concat>() && operands.size() == 1)) return operands[0];
  Graph& graph = operands[0].graph();
  return graph.add(op_for(rows), std::move(operands));
}

}  // namespace pippin
