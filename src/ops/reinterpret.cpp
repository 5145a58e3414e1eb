#include "ops/reinterpret.h"

#include "ir/typing.h"
#include "ops/elementwise.h"

namespace pippin {

Type Reinterpret::infer(const Typing& in) const {
  in.require(size_of(in[0].dtype) == size_of(to) && to != DType::boolean,
             text("the bits cannot be read as {}", to));
  return {to, in[0].shape};
}

void Reinterpret::evaluate(const Evaluation& e) const {
  TensorView source = e.operands[0];
  source.dtype = to;
  copy_elements(source, e.result);
}

Value reinterpret(Value x, DType to) {
  const bool is_cast = x.dtype() == to ||
                       (size_of(x.dtype()) == size_of(to) && !is_float(x.dtype()) && !is_float(to));
  return is_cast ? cast(x, to) : x.graph().add(Reinterpret{to}, {x});
}

}  // namespace pippin
