#include "import/ggml/tensor.h"

namespace pippin::ggml {

Tensor Tensor::dense(const ElementType& type, const PerAxis& ne) {
  check(ne[0] % type.block_size == 0,
        "a row of {} elements is not whole blocks of {}, which has {}", ne[0], type.name,
        type.block_size);
  Tensor tensor{&type, ne};
  element_count(tensor.shape());
  tensor.nb = {type.block_bytes, ne[0] / type.block_size * type.block_bytes};
  for (const int axis : {2, 3}) tensor.nb[axis] = tensor.nb[axis - 1] * ne[axis - 1];
  return tensor;
}

Layout Tensor::layout() const {
  const auto in_elements = [size = size_of(type->stored)](int64_t bytes) {
    check(bytes % size == 0, "no unaligned views");
    return bytes / size;
  };
  Layout result{shape(), {}, in_elements(view_offs)};
  for (const int axis : {3, 2, 1, 0}) result.strides.push_back(in_elements(nb[axis]));
  if (type->has_blocks()) {
    check(nb[0] == type->block_bytes && ne[0] % type->block_size == 0, "no views that cut blocks");
    result.shape[3] /= type->block_size;
    result.shape.push_back(type->block_bytes);
    result.strides.push_back(1);
  }
  return result;
}

TensorView Tensor::view() const {
  const Layout place = layout();
  return {owner().data ? owner().data + view_offs : nullptr, type->stored, place.shape,
          place.strides};
}

int64_t Tensor::byte_count() const {
  const Layout place = layout();
  return reach(place.shape, place.strides).end * size_of(type->stored);
}

}  // namespace pippin::ggml
