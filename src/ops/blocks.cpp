#include "ops/blocks.h"

#include "ir/typing.h"

namespace pippin {

Type Blocks::infer(const Typing& in) const {
  const ggml::ElementType& type = element_type();
  if (is_narrow(type.stored)) {
    in.require(in[0].dtype == type.stored && in[0].rank() >= 1,
               text("expected rows of {}", format));
    in.require_equal(floor_div(in[0].shape.back(), kMultiple) * kMultiple, in[0].shape.back(),
                     "the rows are no multiple of 32");
    return {DType::f32, in[0].shape};
  }
  in.require(type.known_layout.has_value(), text("no decoding of {}", format));
  in.require(in[0].dtype == DType::u8 && in[0].rank() >= 2, "expected rows of blocks of bytes");
  in.require_equal(in[0].shape.back(), type.block_bytes, "the blocks have another size");
  Shape shape(in[0].shape.begin(), in[0].shape.end() - 1);
  shape.back() = shape.back() * type.block_size;
  return {DType::f32, shape};
}

void Blocks::evaluate(const Evaluation& e) const {
  const ggml::ElementType& type = element_type();
  if (!type.has_blocks())
    return copy_elements(tensor_of(DType::f32, e.result.shape, elements_of<float>(e.operands[0])),
                         e.result);
  const std::vector<uint8_t> bytes = elements_of<uint8_t>(e.operands[0]);
  for (int64_t i = 0; i < e.result.element_count(); ++i) {
    const uint8_t* block = &bytes[i / type.block_size * type.block_bytes];
    write_as(e.result.dtype, e.result.data, i,
             type.layout().element_at(block, i % type.block_size));
  }
}

}  // namespace pippin
