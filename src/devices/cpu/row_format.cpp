#include "devices/cpu/row_format.h"

#include "devices/cpu/block_args.h"
#include "devices/cpu/loops.h"
#include "devices/cpu/word_packing.h"

namespace pippin::cpu {
namespace {

/// Weights that are packed already have the say.
Arithmetic arithmetic_of(const Binding& binding) {
  for (const Value anchor : binding.fusion.anchors) {
    if (const auto found = binding.packed.find(anchor->id); found != binding.packed.end())
      return found->second.packing.arithmetic;
  }
  return arithmetic_for(binding.machine, binding.fusion.anchors[0]);
}

}  // namespace

RowFormat::RowFormat(const Binding& binding)
    : kernels_(&binding.machine.kernels),
      arithmetic_(arithmetic_of(binding)),
      source_(binding.fusion.anchors[0].operand(0).dtype()) {
  if (is_integer(arithmetic_))
    zero_point_ = binding.binder.read(binding.fusion.anchors[0].operand(2));
  if (arithmetic_ == Arithmetic::blocks)
    blocks_ = binding.packed.at(binding.fusion.anchors[0]->id).blocks.get();
}

int64_t RowFormat::words(int64_t elements) const {
  if (blocks_) return rounded_words(*blocks_, elements);
  return ceil_div(elements, per_word());
}

bool RowFormat::is_native(int64_t elements) const {
  return arithmetic_ == Arithmetic::f32 ||
         (arithmetic_ == Arithmetic::i8 && source_ == DType::u8 && elements % per_word() == 0);
}

void RowFormat::convert(const Block& from, float* to, int64_t pitch, int64_t rows,
                        int64_t columns) const {
  if (blocks_) {
    for (int64_t row = 0; row < rows; ++row) {
      kernels_->blocks()->round(*blocks_, static_cast<const float*>(from.data) + row * from.pitch,
                                columns, to + row * pitch);
    }
    return;
  }
  const Block out{to, pitch * per_word(), 1};
  if (arithmetic_ == Arithmetic::f32)
    return copy_block(*kernels_, DType::f32, from, out, rows, columns);
  if (from.step == 1 && from.pitch == columns && out.pitch == columns)
    columns *= std::exchange(rows, 1);
  kernels_->to_words(source_, arithmetic_)({out, {from}, rows, columns});
}

void RowFormat::pad(const Frame& frame, float* to, int64_t count) const {
  const int32_t zero = is_integer(arithmetic_) ? zero_point(frame) : 0;
  if (arithmetic_ == Arithmetic::i16) {
    std::fill_n(reinterpret_cast<int16_t*>(to), 2 * count, static_cast<int16_t>(zero));
  } else {
    std::memset(to, zero, count * sizeof(float));
  }
}

int32_t RowFormat::zero_point(const Frame& frame) const {
  const bool is_moved = arithmetic_ == Arithmetic::i8 && source_ == DType::i8;
  return read_as<int32_t>(source_, frame.at(zero_point_)) + (is_moved ? 128 : 0);
}

}  // namespace pippin::cpu
