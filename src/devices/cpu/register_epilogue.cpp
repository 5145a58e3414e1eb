#include "devices/cpu/register_epilogue.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/sources.h"

namespace pippin::cpu {
namespace {

using Operand = RegisterEpilogue::Operand;

/// How an operand must vary over the result.
enum class Extent : uint8_t { scalar, row, matrix };

std::optional<Operand> as_operand(const Place& place, Extent extent, const Extents& shape,
                                  const Axes& order) {
  const Place laid = broadcast_place(place, shape).transposed(order);
  const Extents matrix{element_count(leading(laid.shape(), -1)), laid.shape().back()};
  const auto strides = reshaped_strides(laid.shape(), laid.strides(), matrix);
  if (!strides) return std::nullopt;
  const int64_t pitch = matrix[0] == 1 ? 0 : (*strides)[0];
  const bool fits = (*strides)[1] == (extent == Extent::scalar ? 0 : 1) &&
                    (extent == Extent::matrix || pitch == 0);
  return fits ? std::optional(Operand{laid, pitch}) : std::nullopt;
}

/// The one node that needs `value`, if that is in the body.
Value only_user(const Fusion& fusion, Value value) {
  const auto uses = [&](Value node) { return std::ranges::count(node->operands, value) > 0; };
  if (std::ranges::count(fusion.stores, value) > 0 || std::ranges::count_if(fusion.body, uses) != 1)
    return {};
  return *std::ranges::find_if(fusion.body, uses);
}

}  // namespace

RegisterEpilogue RegisterEpilogue::take(Fusion& fusion, size_t anchor,
                                        const ProgramSetting& setting) {
  const Extents shape = evaluate(fusion.shape, setting.bindings);
  Value& last = fusion.anchors[anchor];
  const auto take_op = [&](Fn fn, Extent extent) -> std::optional<Operand> {
    const Value next = only_user(fusion, last);
    if (!is_applied(fn, next)) return std::nullopt;
    const Value other = next.operand(next.operand(0) == last ? 1 : 0);
    if (extent == Extent::scalar && std::isnan(scalar_of(other).value_or(NAN))) return std::nullopt;
    const auto load = std::ranges::find(fusion.loads, other);
    if (load == fusion.loads.end()) return std::nullopt;
    const auto operand =
        as_operand(setting.loads[load - fusion.loads.begin()], extent, shape, setting.order);
    if (operand) std::erase(fusion.body, last = next);
    return operand;
  };

  RegisterEpilogue epilogue{.bias = take_op(Fn::add, Extent::row),
                            .scale = take_op(Fn::mul, Extent::row),
                            .residual = take_op(Fn::add, Extent::matrix),
                            .floor = take_op(Fn::max, Extent::scalar),
                            .ceiling = take_op(Fn::min, Extent::scalar)};
  if (fusion.body.empty() && fusion.anchors.size() == 1 && !setting.stores.empty()) {
    epilogue.destination = as_operand(setting.stores[0], Extent::matrix, shape, setting.order);
  }
  return epilogue;
}

Finish RegisterEpilogue::at(const Frame& frame, int64_t row, int64_t column) const {
  const auto start = [&](const std::optional<Operand>& operand, int64_t at_column) {
    return operand ? reinterpret_cast<float*>(frame.at(operand->origin)) + row * operand->pitch +
                         at_column
                   : nullptr;
  };
  return {.bias = start(bias, column),
          .scale = start(scale, column),
          .residual = start(residual, column),
          .residual_pitch = residual ? residual->pitch : 0,
          .floor = start(floor, 0),
          .ceiling = start(ceiling, 0),
          .to = start(destination, column),
          .to_pitch = destination ? destination->pitch : 0};
}

}  // namespace pippin::cpu
