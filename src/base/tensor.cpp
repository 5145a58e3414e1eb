#include "pippin/tensor.h"

#include "base/memory.h"
#include "base/strides.h"

namespace pippin {
namespace {

void check_rank(size_t rank) {
  check(rank <= kMaxRank, "a tensor has {} axes, but at most {} are supported", rank, kMaxRank);
}

}  // namespace

Extents::Extents(std::span<const int64_t> values) : size_(values.size()) {
  check_rank(size_);
  std::copy(values.begin(), values.end(), values_.begin());
}

Extents Extents::filled(size_t rank, int64_t value) {
  check_rank(rank);
  Extents result;
  result.size_ = rank;
  result.values_.fill(value);
  return result;
}

void Extents::push_back(int64_t value) {
  check_rank(size_ + 1);
  values_[size_++] = value;
}

TensorView::TensorView(const void* data, DType dtype, const Extents& shape)
    : TensorView(data, dtype, shape, dense_strides(shape)) {}

TensorView::TensorView(const void* data, DType dtype, const Extents& shape, const Extents& strides)
    : data(const_cast<void*>(data)), dtype(dtype), shape(shape), strides(strides) {
  check(shape.size() == strides.size(), "the shape {} and the strides {} differ in rank", shape,
        strides);
}

int64_t TensorView::element_count() const { return pippin::element_count(shape); }

bool TensorView::is_dense() const {
  if (element_count() == 0) return true;
  const Extents dense = dense_strides(shape);
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

Tensor::Tensor(DType dtype, const Extents& shape) : view_(nullptr, dtype, shape) {
  std::shared_ptr<std::byte> memory = allocate(byte_count());
  view_.data = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, const Extents& shape, const void* data,
               std::shared_ptr<const void> owner)
    : view_(data, dtype, shape), owner_(std::move(owner)) {}

Tensor Tensor::copy_of(const TensorView& source) {
  check(source.memory == Memory::host, "a tensor in a GPU's memory cannot be copied by the host");
  Tensor tensor(source.dtype, source.shape);
  copy_elements(source, tensor);
  return tensor;
}

}  // namespace pippin
