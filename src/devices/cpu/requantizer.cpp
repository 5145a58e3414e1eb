#include "devices/cpu/requantizer.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/integer_products.h"

namespace pippin::cpu {
namespace {

using StepCode = RequantizeArgs::Step::Code;
using Extent = EpilogueOperand::Extent;

std::optional<StepCode> code_of(Fn fn) {
  switch (fn) {
    case Fn::add: return StepCode::add;
    case Fn::sub: return StepCode::sub;
    case Fn::mul: return StepCode::mul;
    case Fn::div: return StepCode::div;
    case Fn::min: return StepCode::min;
    case Fn::max: return StepCode::max;
    case Fn::round: return StepCode::round;
    default: return std::nullopt;
  }
}

bool is_cast_to_bytes(Value value) { return value.as<Cast>() && is_byte(value.dtype()); }

}  // namespace

/// Finds the step that follows a value, and the nodes that it stands for, its result first.
class Requantizer::Matcher {
 public:
  struct Match {
    Step step;
    std::vector<Value> nodes;
  };

  Matcher(const Fusion& fusion, const ProgramSetting& setting)
      : fusion_(fusion), setting_(setting) {}

  std::optional<Match> after(Value last) const {
    const Value next = only_user(fusion_, last);
    if (is_cast_to_bytes(next)) {
      const Value back = only_user(fusion_, next);
      if (!back.as<Cast>() || back.dtype() != DType::f32) return std::nullopt;
      return Match{{next.dtype() == DType::i8 ? StepCode::through_i8 : StepCode::through_u8},
                   {back, next}};
    }

    const auto code = next.as<Apply>() ? code_of(next.as<Apply>()->fn) : std::nullopt;
    if (!code) return std::nullopt;
    if (code == StepCode::round) return Match{{*code}, {next}};
    const bool is_first = next.operand(0) == last;
    if (!is_first && code != StepCode::add && code != StepCode::mul) return std::nullopt;
    const Value other = next.operand(is_first ? 1 : 0);
    for (const Extent extent : {Extent::scalar, Extent::matrix}) {
      if (const auto operand = loaded(other, extent)) return Match{{*code, operand}, {next}};
    }
    return code == StepCode::add && other != last ? quantized_term(next, other) : std::nullopt;
  }

 private:
  std::optional<EpilogueOperand> loaded(Value value, Extent extent) const {
    return EpilogueOperand::loaded(value, extent, fusion_, setting_);
  }

  /// Whether `value` is computed here, for one node alone.
  bool is_private(Value value) const {
    return std::ranges::count(fusion_.body, value) > 0 && only_user(fusion_, value);
  }

  std::optional<Match> quantized_term(Value sum, Value term) const {
    Match match{{}, {sum}};
    const auto strip = [&](Fn fn, std::optional<EpilogueOperand>& number) {
      if (!is_applied(fn, term) || !is_private(term)) return;
      number = loaded(term.operand(1), Extent::scalar);
      if (number) match.nodes.push_back(std::exchange(term, term.operand(0)));
    };
    strip(Fn::mul, match.step.scale);
    strip(Fn::sub, match.step.zero_point);
    if (!term.as<Cast>() || !is_private(term) || !is_byte(term.operand(0).dtype()))
      return std::nullopt;
    match.nodes.push_back(term);
    match.step.code = term.operand(0).dtype() == DType::i8 ? StepCode::add_i8 : StepCode::add_u8;
    match.step.operand = loaded(term.operand(0), Extent::matrix);
    return match.step.operand ? std::optional(match) : std::nullopt;
  }

  const Fusion& fusion_;
  const ProgramSetting& setting_;
};

Requantizer::Requantizer(Fusion& fusion, const ProgramSetting& setting, int64_t columns)
    : kernels_(&setting.kernels) {
  if (columns % kMaxLanes != 0) return;
  Value& last = fusion.anchors[0];
  while (steps_.size() < kMostSteps) {
    const auto match = Matcher(fusion, setting).after(last);
    if (!match) break;
    steps_.push_back(match->step);
    last = match->nodes[0];
    for (const Value node : match->nodes) std::erase(fusion.body, node);
  }
  const bool ends_in_bytes = fusion.body.size() == 1 && is_cast_to_bytes(only_user(fusion, last));
  if (fusion.body.empty() || ends_in_bytes) destination_ = EpilogueOperand::stored(fusion, setting);
  if (destination_) dtype_ = fusion.stores[0].dtype();
}

void Requantizer::run(const Frame& frame, const Block& sums, Range rows, Range columns) const {
  static constexpr float kZero = 0;
  static constexpr float kOne = 1;
  const auto block = [&](const std::optional<EpilogueOperand>& operand) {
    return operand ? operand->at(frame, rows.begin, columns.begin) : sums;
  };
  const auto number = [&](const std::optional<EpilogueOperand>& operand, const float& otherwise) {
    return operand ? static_cast<const float*>(block(operand).data) : &otherwise;
  };
  std::array<RequantizeArgs::Step, kMostSteps> steps;
  std::ranges::transform(steps_, steps.begin(), [&](const Step& step) -> RequantizeArgs::Step {
    return {step.code, block(step.operand), number(step.zero_point, kZero),
            number(step.scale, kOne)};
  });
  kernels_->requantize({sums, rows.size(), round_up(columns.size(), kMaxLanes), steps.data(),
                        std::ssize(steps_), block(destination_), dtype_});
}

}  // namespace pippin::cpu
