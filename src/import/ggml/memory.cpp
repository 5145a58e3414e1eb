#include "import/ggml/memory.h"

#include "import/ggml/weights.h"
#include "ops/indexing.h"
#include "ops/overwrite.h"
#include "ops/sources.h"
#include "ops/views.h"

namespace pippin::ggml {
namespace {

Value permute(Value x, const Axes& order) { return transpose(x, {order.begin(), order.end()}); }
Value flat(Value x) { return reshape(x, {element_count(x.shape())}); }

/// Whether the elements fill a range, in some order of the axes.
bool is_gapless(const Layout& layout) {
  const Axes order = memory_order(layout.shape, layout.strides);
  return TensorView(nullptr, DType::u8, permuted(layout.shape, order),
                    permuted(layout.strides, order))
      .is_dense();
}

/// NumPy's `as_strided`, on a vector.
Value strided(Value x, const Layout& layout) {
  Layout once = layout;
  for (size_t axis = 0; axis < once.shape.size(); ++axis) {
    if (once.strides[axis] == 0) once.shape[axis] = std::min<int64_t>(once.shape[axis], 1);
  }
  if (once.shape != layout.shape) return broadcast_to(strided(x, once), shape_of(layout.shape));

  const Axes order = memory_order(layout.shape, layout.strides);
  const Extents shape = permuted(layout.shape, order);
  const Extents strides = permuted(layout.strides, order);
  x = narrow(x, 0, layout.offset, reach(shape, strides).end);
  if (element_count(shape) > 0 && !is_gapless(layout)) {
    // An axis counts windows, each of which spans the axes within it.
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const int64_t span = reach(trailing(shape, axis + 1), trailing(strides, axis + 1)).end;
      x = x.graph().add(Windows{axis, span, std::max<int64_t>(strides[axis], 1)}, {x});
    }
  }
  return permute(reshape(x, shape_of(shape)), inverse(order));
}

/// Whether a view shows all of its owner, in order.
bool is_reshaped(const Tensor& tensor) {
  const Tensor& owner = tensor.owner();
  return tensor.type == owner.type && tensor.byte_count() == owner.byte_count() &&
         tensor.view().is_dense() && owner.view().is_dense();
}

void check_is_plain_view(const Tensor& tensor) {
  const Tensor& owner = tensor.owner();
  check(tensor.type == owner.type, "no views of {} as {}", owner.type->name, tensor.type->name);
  check(is_gapless(owner.layout()), "no writes to a tensor with gaps of its own");
  check(!owner.weights, "no writes to weights");
}

}  // namespace

Value Memory::read(const Tensor& tensor) {
  const auto found = contents_.find(&tensor.owner());
  if (found == contents_.end()) return read_from_outside(tensor);
  check_is_plain_view(tensor);
  return strided(found->second, tensor.layout());
}

Value Memory::read_from_outside(const Tensor& tensor) {
  Value& value = from_outside_[&tensor];
  if (value) return value;
  const Tensor& owner = tensor.owner();
  if (owner.weights) return value = owner.weights->stored(tensor, graph_);
  const Shape shape = shape_of(tensor.layout().shape);
  if (&owner != &tensor && is_reshaped(tensor))
    return value = reshape(read_from_outside(owner), shape);
  const Port& port = inputs_.emplace_back(Port{&tensor, port_shapes_[&tensor]});
  const Type type{tensor.type->stored, shape_of(port.view().shape)};
  return value = reshape(graph_.input(text("input{}", inputs_.size() - 1), type), shape);
}

void Memory::prepare_update(const Tensor& tensor, const Extents& shape) {
  if (is_reshaped(tensor)) port_shapes_.try_emplace(&tensor.owner(), shape);
}

std::vector<Port> Memory::add_outputs() {
  std::vector<Port> outputs;
  for (const Tensor* owner : written_) {
    if (owner->is_temporary) continue;
    const Port port{owner, port_shapes_[owner]};
    graph_.output(text("output{}", outputs.size()),
                  reshape(read(*owner), shape_of(port.view().shape)));
    outputs.push_back(port);
  }
  return outputs;
}

void Memory::write(const Tensor& tensor, Value stored) {
  check_is_plain_view(tensor);
  const Tensor& owner = tensor.owner();
  const Layout layout = tensor.layout();
  const int64_t count = element_count(layout.shape);
  const auto in_memory_order = [](Value x, const Layout& place) {
    return flat(permute(x, memory_order(place.shape, place.strides)));
  };
  Value contents = in_memory_order(stored, layout);
  if (!is_gapless(layout) || count != element_count(owner.layout().shape)) {
    const Value old = in_memory_order(read(owner), owner.layout());
    contents = is_gapless(layout) || count == 0
                   ? overwrite(old, narrow(old, 0, layout.offset, count), contents)
                   : scatter(old, strided(iota(graph_, old.dim(0)), layout), stored, 0);
  }
  if (contents_.insert_or_assign(&owner, contents).second) written_.push_back(&owner);
}

}  // namespace pippin::ggml
