#include "import/ggml/memory.h"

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

void check_is_plain_view(const Tensor& tensor) {
  const Tensor& owner = tensor.owner();
  check(tensor.type == owner.type, "no views of {} as {}", owner.type->name, tensor.type->name);
  check(is_gapless(owner.layout()), "no writes to a tensor with gaps of its own");
  check(!owner.is_weights, "no writes to weights");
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
  if (const Tensor& owner = tensor.owner(); owner.is_weights) {
    const pippin::Tensor bytes(DType::u8, {owner.byte_count()}, owner.data, nullptr);
    return value = graph_.constant({Storage::hold(bytes), tensor.view()});
  }
  inputs_.push_back(&tensor);
  return value = graph_.input(text("input{}", inputs_.size() - 1),
                              {tensor.type->stored, shape_of(tensor.layout().shape)});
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
