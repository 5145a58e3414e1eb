#include "ops/matmul.h"

#include "ir/scalar.h"
#include "ir/typing.h"
#include "ops/product_shapes.h"
#include "ops/views.h"

namespace pippin {

Shape matmul_shape(const Typing& in) {
  const Shape& a = in[0].shape;
  const Shape& b = in[1].shape;
  in.require(a.size() >= 2 && b.size() >= 2, "expected matrices");
  in.require_equal(a.back(), b[b.size() - 2], "the inner sizes differ");
  Shape shape = in.broadcast(batch_axes(a), batch_axes(b));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return shape;
}

Type MatMul::infer(const Typing& in) const {
  const Shape shape = matmul_shape(in);
  return {in.arithmetic_dtype(), shape};
}

void MatMul::evaluate(const Evaluation& e) const {
  const Extents batch = leading(e.result.shape, -2);
  const int64_t rows = e.result.shape[batch.size()];
  const int64_t columns = e.result.shape.back();
  const int64_t depth = e.operands[0].shape.back();
  const auto matrix_at = [&](const TensorView& x, const Extents& index) {
    const Extents strides = broadcast_strides(leading(x.shape, -2), x.strides, batch);
    const size_t row = x.rank() - 2;
    return view_at(x, {{x.shape[row], x.shape.back()},
                       {x.strides[row], x.strides.back()},
                       offset_of(index, strides)});
  };
  visit_exact(e.result.dtype, [&]<class T>(T) {
    int64_t next = 0;
    for_each_index(batch, [&](const Extents& index) {
      const std::vector<T> a = elements_of<T>(matrix_at(e.operands[0], index));
      const std::vector<T> b = elements_of<T>(matrix_at(e.operands[1], index));
      for (int64_t i = 0; i < rows; ++i) {
        std::vector<T> sums(columns);
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t j = 0; j < columns; ++j) {
            const T product = compute(Fn::mul, a[i * depth + k], b[k * columns + j]);
            sums[j] = compute(Fn::add, sums[j], product);
          }
        }
        for (const T sum : sums) write_as(e.result.dtype, e.result.data, next++, sum);
      }
    });
  });
}

Value matmul(Value a, Value b) {
  if (a.rank() == 1 && b.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {0});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  return a.graph().add(MatMul{}, {a, b});
}

}  // namespace pippin
