#include "ir/op.h"

#include "ir/graph.h"

namespace pippin {

Op Op::clone() const {
  Op copy = *this;
  copy.op_ = descriptor_->clone(op_.get());
  return copy;
}

bool Op::is_fixed() const {
  Symbols symbols;
  collect_symbols(symbols);
  return symbols.empty();
}

void Op::collect_symbols(Symbols& symbols) const {
  for (const Attribute& attribute : attributes()) {
    std::span<const Dim> dims;
    if (const auto* dim = std::get_if<Dim*>(&attribute.field)) dims = {*dim, 1};
    if (const auto* shape = std::get_if<Shape*>(&attribute.field)) dims = **shape;
    if (const auto* type = std::get_if<Type*>(&attribute.field)) dims = (*type)->shape;
    for (const Dim& dim : dims) dim.collect_symbols(symbols);
  }
}

void Op::evaluate(const Evaluation& evaluation) const {
  if (evaluation.result.element_count() == 0) return;
  if (!is_view()) return descriptor_->evaluate(op_.get(), evaluation);

  const TensorView& source = evaluation.operands[0];
  const auto layout =
      view({source.shape, source.strides}, evaluation.result.shape, evaluation.bindings);
  if (layout) return copy_elements(view_at(source, *layout), evaluation.result);
  // A reshape that strides can't express: the dense result is filled in the source's shape.
  copy_elements(source, {evaluation.result.data, source.dtype, source.shape});
}

Value Op::decompose(std::span<const Value> operands) const {
  return descriptor_->decompose(op_.get(), operands);
}

TensorView view_at(const TensorView& base, const Layout& layout) {
  return {static_cast<std::byte*>(base.data) + layout.offset * size_of(base.dtype), base.dtype,
          layout.shape, layout.strides};
}

}  // namespace pippin
