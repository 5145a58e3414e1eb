#pragma once

#include "devices/cpu/register_epilogue.h"
#include "devices/cpu/requantize_args.h"

namespace pippin::cpu {

/// The start of the epilogue of an integer product whose result is f32, as far as one pass over its
/// sums can apply it: as a rule, all the way to the next layer's bytes. Each op rounds as it would
/// in a program.
class Requantizer {
 public:
  /// Takes what it can from the body of `fusion`, where the last op taken becomes the anchor. It
  /// takes nothing unless a strip's `columns` are whole vectors.
  Requantizer(Fusion& fusion, const ProgramSetting& setting, int64_t columns);

  /// Whether nothing is left for a program to do. Otherwise the results replace the sums.
  bool is_complete() const { return destination_.has_value(); }

  void run(const Frame& frame, const Block& sums, Range rows, Range columns) const;

 private:
  static constexpr size_t kMostSteps = 24;

  struct Step {
    RequantizeArgs::Step::Code code;
    std::optional<EpilogueOperand> operand{};
    std::optional<EpilogueOperand> zero_point{};
    std::optional<EpilogueOperand> scale{};
  };
  class Matcher;

  const KernelSet* kernels_;
  std::vector<Step> steps_;
  std::optional<EpilogueOperand> destination_;
  DType dtype_ = DType::f32;
};

}  // namespace pippin::cpu
