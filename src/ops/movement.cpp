#include "ops/movement.h"

#include "ir/typing.h"
#include "ops/views.h"

namespace pippin {

Type Concat::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "the parts differ off the axis";
  in.require_axis(axis);
  Type result{in.common_dtype(), in[0].shape};
  for (size_t i = 1; i < in.size(); ++i) {
    in.require(in[i].rank() == result.rank(), kMismatch);
    for (int a = 0; a < result.rank(); ++a) {
      const Dim& size = in[i].shape[a];
      if (a != axis) in.require_equal(size, result.shape[a], kMismatch);
      if (a == axis) result.shape[a] = result.shape[a] + size;
    }
  }
  return result;
}

void Concat::evaluate(const Evaluation& e) const {
  int64_t start = 0;
  for (const TensorView& part : e.operands) {
    const Extents& strides = e.result.strides;
    copy_elements(part, view_at(e.result, {part.shape, strides, start * strides[axis]}));
    start += part.shape[axis];
  }
}

Type Gather::infer(const Typing& in) const {
  in.require_axis(axis);
  in.require(is_integer(in[1].dtype), "the indices are not integers");
  Type result = in[0];
  const auto place = result.shape.erase(result.shape.begin() + axis);
  result.shape.insert(place, in[1].shape.begin(), in[1].shape.end());
  return result;
}

int64_t Gather::position(DType dtype, const void* indices, int64_t offset, int64_t length) {
  const auto index = read_as<int64_t>(dtype, indices, offset);
  check(index >= (dtype == DType::u64 ? 0 : -length) && index < length,
        "the index {} is out of range for an axis of size {}", index, length);
  return index < 0 ? index + length : index;
}

void Gather::evaluate(const Evaluation& e) const {
  const TensorView& x = e.operands[0];
  const TensorView& indices = e.operands[1];
  const auto chosen = static_cast<size_t>(axis);
  visit_width(x.dtype, [&]<class T>(T) {
    int64_t next = 0;
    for_each_index(e.result.shape, [&](const Extents& index) {
      const Extents which(std::span(index.begin() + axis, indices.rank()));
      Extents source = x.shape;
      for (size_t a = 0; a < x.rank(); ++a) {
        if (a != chosen) source[a] = index[a < chosen ? a : a + indices.rank() - 1];
      }
      source[axis] =
          position(indices.dtype, indices.data, offset_of(which, indices.strides), x.shape[axis]);
      store_unaligned(e.result.data, next++,
                      load_unaligned<T>(x.data, offset_of(source, x.strides)));
    });
  });
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  check(!parts.empty(), "concat: there is nothing to join");
  const Concat op{parts[0].axis(axis)};
  return parts.size() == 1 ? parts[0] : parts[0].graph().add(op, parts);
}

Value gather(Value x, Value indices, int64_t axis) {
  return x.graph().add(Gather{x.axis(axis)}, {x, indices});
}

Value pad(Value x, int64_t axis, const Dim& before, const Dim& after, Value fill) {
  const auto border = [&](const Dim& size) {
    Shape shape = x.shape();
    shape[x.axis(axis)] = size;
    return broadcast_to(fill, shape);
  };
  std::vector<Value> parts;
  if (before != 0) parts.push_back(border(before));
  parts.push_back(x);
  if (after != 0) parts.push_back(border(after));
  return concat(parts, axis);
}

}  // namespace pippin
