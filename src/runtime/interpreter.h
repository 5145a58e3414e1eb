#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "runtime/program.h"

namespace pippin {

/// One run of a program: it carries out the control ops, and holds the values between the stages.
class Interpreter {
 public:
  using StageRunner =
      std::function<void(const Program::Stage&, const Bindings&, std::span<const TensorView> inputs,
                         std::span<const TensorView> outputs)>;

  /// A value that may be borrowed from the caller.
  struct Held {
    Held(const TensorView& view) : view(view) {}
    Held(const Tensor& tensor) : view(tensor.view()), owner(tensor) {}

    TensorView view;
    Tensor owner;
  };

  /// Runs every stage but the last, after which all sizes are known. `sizes` has the symbols of the
  /// graphs around this one.
  Interpreter(const Program& program, std::span<const Held> inputs, Bindings sizes,
              const StageRunner& run_stage);

  const Bindings& sizes() const { return sizes_; }
  /// Runs the last stage, into the caller's buffers.
  void finish(std::span<const TensorView> outputs);

 private:
  void hold(Value value, const Held& held);
  std::vector<Held> held(std::span<const Value> values) const;
  void run_stage(const Program::Stage& stage, std::span<const TensorView> outputs);
  std::vector<Held> run_stage(const Program::Stage& stage);
  std::vector<Held> call(const Program& subprogram, std::span<const Held> inputs) const;
  void run_control(const Program::Control& control);
  std::vector<Held> run_loop(const Program::Control& control, std::vector<Held> operands) const;

  const Program& program_;
  Bindings sizes_;
  const StageRunner& run_stage_;
  std::map<int, Held> values_;  // By node.
};

}  // namespace pippin
