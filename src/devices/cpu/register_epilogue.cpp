#include "devices/cpu/register_epilogue.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/sources.h"

namespace pippin::cpu {
namespace {

using Extent = EpilogueOperand::Extent;

std::optional<EpilogueOperand> as_operand(const Place& place, Extent extent, const Fusion& fusion,
                                          const ProgramSetting& setting) {
  const Place laid =
      broadcast_place(place, evaluate(fusion.shape, setting.bindings)).transposed(setting.order);
  const Extents matrix{element_count(leading(laid.shape(), -1)), laid.shape().back()};
  const auto strides = reshaped_strides(laid.shape(), laid.strides(), matrix);
  if (!strides) return std::nullopt;
  const int64_t pitch = matrix[0] == 1 ? 0 : (*strides)[0];
  const int64_t step = extent == Extent::scalar ? 0 : 1;
  if ((*strides)[1] != step || (extent != Extent::matrix && pitch != 0)) return std::nullopt;
  return EpilogueOperand{laid, pitch, step, size_of(place.dtype)};
}

}  // namespace

std::optional<EpilogueOperand> EpilogueOperand::loaded(Value value, Extent extent,
                                                       const Fusion& fusion,
                                                       const ProgramSetting& setting) {
  const auto load = std::ranges::find(fusion.loads, value);
  if (load == fusion.loads.end()) return std::nullopt;
  return as_operand(setting.loads[load - fusion.loads.begin()], extent, fusion, setting);
}

std::optional<EpilogueOperand> EpilogueOperand::stored(const Fusion& fusion,
                                                       const ProgramSetting& setting) {
  return as_operand(setting.stores[0], Extent::matrix, fusion, setting);
}

Value only_user(const Fusion& fusion, Value value) {
  const auto uses = [&](Value node) { return std::ranges::count(node->operands, value) > 0; };
  if (std::ranges::count(fusion.stores, value) > 0 || std::ranges::count_if(fusion.body, uses) != 1)
    return {};
  return *std::ranges::find_if(fusion.body, uses);
}

RegisterEpilogue RegisterEpilogue::take(Fusion& fusion, size_t anchor,
                                        const ProgramSetting& setting) {
  Value& last = fusion.anchors[anchor];
  const auto take_op = [&](Fn fn, Extent extent) -> std::optional<EpilogueOperand> {
    const Value next = only_user(fusion, last);
    if (!is_applied(fn, next)) return std::nullopt;
    const Value other = next.operand(next.operand(0) == last ? 1 : 0);
    if (extent == Extent::scalar && std::isnan(scalar_of(other).value_or(NAN))) return std::nullopt;
    const auto operand = EpilogueOperand::loaded(other, extent, fusion, setting);
    if (operand) std::erase(fusion.body, last = next);
    return operand;
  };

  RegisterEpilogue epilogue{.bias = take_op(Fn::add, Extent::row),
                            .scale = take_op(Fn::mul, Extent::row),
                            .shift = take_op(Fn::add, Extent::row),
                            .residual = take_op(Fn::add, Extent::matrix),
                            .floor = take_op(Fn::max, Extent::scalar),
                            .ceiling = take_op(Fn::min, Extent::scalar)};
  if (fusion.body.empty() && fusion.anchors.size() == 1 && !setting.stores.empty())
    epilogue.destination = EpilogueOperand::stored(fusion, setting);
  return epilogue;
}

Finish RegisterEpilogue::at(const Frame& frame, int64_t row, int64_t column) const {
  const auto start = [&](const std::optional<EpilogueOperand>& operand) {
    return operand ? static_cast<float*>(operand->at(frame, row, column).data) : nullptr;
  };
  return {.bias = start(bias),
          .scale = start(scale),
          .shift = start(shift),
          .residual = start(residual),
          .residual_pitch = residual ? residual->pitch : 0,
          .floor = start(floor),
          .ceiling = start(ceiling),
          .to = start(destination),
          .to_pitch = destination ? destination->pitch : 0};
}

}  // namespace pippin::cpu
