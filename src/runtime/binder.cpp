#include "runtime/binder.h"

#include <algorithm>

#include "ops/append.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/overwrite.h"
#include "ops/views.h"
#include "runtime/memory_watch.h"

namespace pippin {
namespace {

/// How many views and concats a destination is looked for through.
constexpr int kMaxSinkDepth = 16;

bool same_elements(const Place& a, const Place& b) {
  if (a.buffer != b.buffer || a.layout.offset != b.layout.offset || a.shape() != b.shape()) {
    return false;
  }
  for (size_t axis = 0; axis < a.shape().size(); ++axis) {
    if (a.shape()[axis] > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

bool is_dense(const Place& place) {
  return TensorView(nullptr, place.dtype, place.shape(), place.strides()).is_dense();
}

Value root_of(Value value) {
  while (value->op.is_view()) value = value.operand(0);
  return value;
}

/// Whether the result is the first operand, with some of its elements changed.
bool replaces_elements(Value node) {
  return node.as<Overwrite>() || node.as<Scatter>() || node.as<Append>();
}

}  // namespace

Dataflow::Dataflow(const Graph& graph, std::span<const Fusion> kernels)
    : graph(graph), output(graph.size(), -1), sink(graph.size()), heir(graph.size()) {
  std::vector<int> last_use(graph.size(), -1);
  std::vector<bool> has_memory(graph.size());  // Whether an output or a concat decides its place.
  for (int k = 0; k < std::ssize(kernels); ++k) {
    for (const Value value : kernels[k].reads) last_use[value->id] = k;
    if (kernels[k].alone.as<Concat>()) has_memory[kernels[k].alone->id] = true;
  }
  for (int o = 0; o < std::ssize(graph.outputs()); ++o) {
    const int id = graph.outputs()[o].value->id;
    output[id] = o;
    last_use[id] = static_cast<int>(kernels.size());
  }
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const int id = (*node)->id;
    if (node->as<Reshape>() || node->as<Transpose>()) has_memory[id] = output[id] >= 0 || sink[id];
    for (const Value operand : (*node)->operands) {
      if (has_memory[id]) sink[operand->id] = *node;
      if ((*node)->op.is_view())
        last_use[operand->id] = std::max(last_use[operand->id], last_use[id]);
    }
  }
  for (int k = 0; k < std::ssize(kernels); ++k) {
    const Value node = kernels[k].alone;
    if (!node || !replaces_elements(node)) continue;
    const Value old = node.operand(0);
    const auto shows_old = [&](Value operand) { return root_of(operand) == old; };
    // A concat shares memory with its parts, and a view with its source.
    const bool is_shared = sink[old->id] || old.as<Concat>() || old->op.is_view() ||
                           std::any_of(node->operands.begin() + 1, node->operands.end(), shows_old);
    if (!is_shared && last_use[old->id] == k) heir[old->id] = node;
  }
  for (const Value input : graph.inputs()) last_reader.push_back(last_use[input->id]);
}

// Buffers are numbered: the inputs, then the outputs, then the rest as they are needed.
Binder::Binder(const Dataflow& flow, const Call& call, Copier copier)
    : flow_(flow), call_(call), copier_(std::move(copier)), places_(flow.graph.size()) {
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    const TensorView& view = call.inputs[i];
    schedule_.buffers.push_back({Buffer::Kind::input, i});
    places_[flow.graph.inputs()[i]->id] = {i, view.dtype, {view.shape, view.strides}};
  }
  for (int o = 0; o < std::ssize(call.outputs); ++o) {
    schedule_.buffers.push_back({Buffer::Kind::output, o});
  }
  lifetimes_.resize(schedule_.buffers.size());
}

void Binder::begin(const Fusion& fusion, const Origins& origins) {
  ++kernel_;
  fusion_ = &fusion;
  origins_ = &origins;
  in_place_ = false;
  traffic_ = 0;
  MemoryWatch::note_kernel(*this, kernel_, origins_);
}

Place Binder::read(Value value) {
  const Place place = locate(value);
  traffic_ += place.distinct_count() * size_of(place.dtype);
  return place;
}

Place Binder::read_along(Value value, int axis) {
  const Place place = read(value);
  if (place.shape()[axis] <= 1 || place.strides()[axis] == 1) return place;
  Axes order = all_axes(value.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return copied(place, order);
}

Place Binder::read_dense(Value value) {
  const Place place = read(value);
  return is_dense(place) ? place : copied(place, all_axes(value.rank()));
}

Place Binder::place_result(Value value, const Axes& order) {
  if (places_[value->id].buffer >= 0) return places_[value->id];
  const auto wanted = destination(value, order, 0);
  return places_[value->id] =
             wanted ? touch(*wanted) : allocate(value.dtype(), shape_of(value), order);
}

Place Binder::write(Value value, const Axes& order) {
  const Place place = place_result(value, order);
  traffic_ += place.byte_count();
  return place;
}

Place Binder::write_dense(Value value) {
  const Axes order = all_axes(value.rank());
  Place place = write(value, order);
  if (!is_dense(place)) place = allocate(place.dtype, place.shape(), order);
  place.layout.strides = dense_strides(place.shape());
  return places_[value->id] = place;
}

Place Binder::write_over(Value value) {
  const Place source = touch(resolve(value.operand(0)));
  if (const auto place = inherited_place(value, source)) return places_[value->id] = *place;
  const Place place = write_dense(value);
  copy(source, place);
  return place;
}

/// An input's memory is inherited only if the last of its heirs is the output that lies on it.
std::optional<Place> Binder::inherited_place(Value value, const Place& source) const {
  if (flow_.heir[value.operand(0)->id] != value || !is_dense(source)) return std::nullopt;
  const Buffer& buffer = schedule_.buffers[source.buffer];
  if (buffer.kind == Buffer::Kind::constant) return std::nullopt;
  if (buffer.kind != Buffer::Kind::input) return source;

  while (flow_.heir[value->id]) value = flow_.heir[value->id];
  const int output = flow_.output[value->id];
  const auto needs_other_input = [&](const Alias& alias) {
    return alias.output == output && alias.input != source.buffer &&
           flow_.last_reader[alias.input] >= kernel_;
  };
  if (!lies_on(output, source.buffer) || std::ranges::any_of(call_.aliases, needs_other_input)) {
    return std::nullopt;
  }
  return output_place(output);
}

bool Binder::lies_on(int output, int input) const {
  return std::ranges::count(call_.aliases, Alias{output, input, true}) > 0;
}

void Binder::add(Step step) {
  step.origins = origins_;
  step.bytes += std::exchange(traffic_, 0);
  schedule_.scratch_bytes = std::max(schedule_.scratch_bytes, step.scratch_bytes);
  schedule_.steps.push_back(std::move(step));
}

void Binder::copy(const Place& from, const Place& to) {
  if (to.byte_count() == 0 || same_elements(from, to)) return;
  const int64_t kernel_traffic = std::exchange(traffic_, 2 * to.byte_count());
  add(copier_(touch(from), touch(to)));
  traffic_ = kernel_traffic;
}

void Binder::concatenate(Value concat) {
  const Place first = read(concat.operand(0));
  const Place whole = concat_place(concat, memory_order(first.shape(), first.strides()), 1);
  for (size_t part = 0; part < concat->operands.size(); ++part) {
    copy(read(concat.operand(part)), part_of(concat, whole, part));
  }
}

void Binder::overwrite(Value node) {
  const Place part = read(node.operand(1));
  Place box = write_over(node);
  box.layout = node.as<Overwrite>()->box(box.layout, part.shape(), bindings());
  copy(part, box);
}

Schedule Binder::finish() {
  ++kernel_;
  origins_ = nullptr;
  MemoryWatch::note_kernel(*this, kernel_, origins_);
  // Everything that an output would overwrite is set aside before any output is written.
  std::vector<Place> results;
  for (const Output& output : flow_.graph.outputs()) {
    const Place place = read(output.value);
    const int index = static_cast<int>(results.size());
    if (output.value.as<Input>() && lies_on(index, place.buffer)) {  // A state that is only read.
      results.push_back(output_place(index));
      continue;
    }
    results.push_back(is_overwritten(place) ? copied(place, all_axes(output.value.rank())) : place);
  }
  for (int o = 0; o < std::ssize(results); ++o) copy(results[o], output_place(o));

  std::vector<Lifetime> needed;
  for (size_t b = 0; b < lifetimes_.size(); ++b) {
    if (schedule_.buffers[b].kind == Buffer::Kind::arena) needed.push_back(lifetimes_[b]);
  }
  const ArenaPlan plan = plan_arena(needed);
  MemoryWatch::note_buffers(*this, needed);
  auto offset = plan.offsets.begin();
  for (Buffer& buffer : schedule_.buffers) {
    if (buffer.kind == Buffer::Kind::arena) buffer.index = *offset++;
  }
  schedule_.arena_bytes = plan.bytes;
  return std::move(schedule_);
}

/// Constants and views get their places when they are first read.
Place Binder::resolve(Value value) {
  std::vector<Value> views;
  Value source = value;
  for (; places_[source->id].buffer < 0 && source->op.is_view(); source = source.operand(0)) {
    views.push_back(source);
  }
  if (places_[source->id].buffer < 0) {
    const TensorView& view = source.as<Constant>()->value.view;
    const auto moved = flow_.moved_constants.find(source->id);
    places_[source->id] = {
        static_cast<int>(lifetimes_.size()), view.dtype,
        moved != flow_.moved_constants.end() ? moved->second : Layout{view.shape, view.strides}};
    schedule_.buffers.push_back({Buffer::Kind::constant, 0, view.data});
    lifetimes_.emplace_back();
  }
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    places_[(*view)->id] = take_view(*view, places_[view->operand(0)->id]);
  }
  return places_[value->id];
}

Place Binder::take_view(Value view, const Place& source) {
  const Extents shape = shape_of(view);
  element_count(shape);
  if (const auto layout = view->op.view(source.layout, shape, bindings())) {
    return {source.buffer, source.dtype, *layout};
  }
  const Place dense = copied(source, all_axes(source.shape().size()));
  return {dense.buffer, dense.dtype, Layout::dense(shape)};
}

Place Binder::copied(const Place& place, const Axes& order) {
  const Place result = allocate(place.dtype, place.shape(), order);
  copy(place, result);
  return result;
}

Place Binder::allocate(DType dtype, const Extents& shape, const Axes& order) {
  const Place place{
      static_cast<int>(lifetimes_.size()), dtype, {shape, dense_strides(shape, order)}};
  schedule_.buffers.push_back({Buffer::Kind::arena});
  lifetimes_.push_back({place.byte_count(), kernel_, kernel_});
  return place;
}

Place Binder::touch(const Place& place) {
  lifetimes_[place.buffer].last = kernel_;
  return place;
}

Place Binder::output_place(int output) const {
  const TensorView& view = call_.outputs[output];
  return {static_cast<int>(call_.inputs.size()) + output, view.dtype, {view.shape, view.strides}};
}

/// The part of an output or a concat that `value` ends up as, if it may be written now.
std::optional<Place> Binder::destination(Value value, const Axes& order, int depth) {
  const int output = flow_.output[value->id];
  if (output >= 0 && may_write(output, depth == 0)) return output_place(output);
  const Value sink = flow_.sink[value->id];
  if (!sink || depth == kMaxSinkDepth) return std::nullopt;

  if (sink.as<Concat>()) {
    const auto part = std::find(sink->operands.begin(), sink->operands.end(), value);
    return part_of(sink, concat_place(sink, order, depth + 1), part - sink->operands.begin());
  }
  if (const auto* transpose = sink.as<Transpose>()) {
    const Axes undo = inverse(transpose->order);
    const auto place = destination(sink, permuted(undo, order), depth + 1);
    return place ? std::optional(place->transposed(undo)) : std::nullopt;
  }
  const auto place = destination(sink, all_axes(sink.rank()), depth + 1);
  const Extents shape = shape_of(value);
  const auto strides =
      place ? reshaped_strides(place->shape(), place->strides(), shape) : std::nullopt;
  if (!place || !strides) return std::nullopt;
  return Place{place->buffer, place->dtype, {shape, *strides, place->layout.offset}};
}

/// A concat gets its place when the first of its parts is written.
Place Binder::concat_place(Value concat, const Axes& order, int depth) {
  if (places_[concat->id].buffer < 0) {
    const auto wanted = destination(concat, order, depth);
    places_[concat->id] = wanted ? *wanted : allocate(concat.dtype(), shape_of(concat), order);
  }
  return touch(places_[concat->id]);
}

Place Binder::part_of(Value concat, const Place& whole, size_t part) const {
  const int axis = concat.as<Concat>()->axis;
  const auto size = [&](size_t i) { return concat.operand(i).dim(axis).evaluate(bindings()); };
  Place place = whole;
  place.layout.shape[axis] = size(part);
  for (size_t i = 0; i < part; ++i) place.layout.offset += size(i) * whole.strides()[axis];
  return place;
}

/// Whether every input under the output is finished with, or is read by this kernel only at the
/// element that it is about to write.
bool Binder::may_write(int output, bool directly) {
  bool in_place = false;
  for (const Alias& alias : call_.aliases) {
    const int last_reader = flow_.last_reader[alias.input];
    if (alias.output != output || last_reader < kernel_) continue;
    if (last_reader > kernel_ || !directly || !alias.exact || !reads_only_in_place(alias.input)) {
      return false;
    }
    in_place = true;
  }
  in_place_ |= in_place;
  return true;
}

bool Binder::reads_only_in_place(int input) {
  const Value source = flow_.graph.inputs()[input];
  const auto is_in_place = [&](Value value) { return root_of(value) != source || value == source; };
  const auto feeds = [&](Value op) {
    return std::count(op->operands.begin(), op->operands.end(), source) > 0;
  };
  return !fusion_->alone && fusion_->upstream.empty() &&
         std::none_of(fusion_->anchors.begin(), fusion_->anchors.end(), feeds) &&
         std::all_of(fusion_->reads.begin(), fusion_->reads.end(), is_in_place);
}

bool Binder::is_overwritten(const Place& place) const {
  return std::any_of(call_.aliases.begin(), call_.aliases.end(),
                     [&](const Alias& alias) { return alias.input == place.buffer; });
}

}  // namespace pippin
