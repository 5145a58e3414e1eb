#pragma once

#include <list>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/arguments.h"
#include "runtime/executable.h"

namespace pippin {

/// One thread's arena, and the schedules of its recent calls. A model's states follow its inputs,
/// and follow its outputs too.
class Session {
 public:
  /// Stands in for running a step, which it must do itself.
  using StepRunner = std::function<void(const Step&, const Frame&)>;

  explicit Session(const Executable& executable) : executable_(executable) {}

  void run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
           const StepRunner& runner = nullptr);
  /// Returns new tensors for the outputs, and updates the states where they are.
  std::vector<Tensor> run(std::span<const TensorView> inputs, const StepRunner& runner = nullptr);
  /// The same, but for the outputs that are `given`, whose tensors in the result are empty.
  std::vector<Tensor> run_with_some(std::span<const TensorView> inputs, const NamedViews& given,
                                    const StepRunner& runner = nullptr);

 private:
  /// One call of a stage.
  struct Arguments {
    std::span<const TensorView> inputs;
    std::span<const TensorView> outputs;
    const StepRunner& runner;
  };

  struct Entry {
    std::vector<int64_t> key;
    Schedule schedule;
  };

  using Destination = std::function<std::span<const TensorView>(const Bindings&)>;

  void run_whole(const Arguments& call);
  void run_in_stages(std::span<const TensorView> inputs, const Destination& outputs_for,
                     const StepRunner& runner);
  const Schedule& schedule_for(const Program::Stage& stage, const Arguments& call,
                               const Bindings* sizes);
  void execute(const Schedule& schedule, const Arguments& call);

  const Executable& executable_;
  Workspaces workspaces_;  // Outlives the schedules, which may refer to it.
  std::map<const Program::Stage*, std::list<Entry>> recent_;  // The latest first.
  std::shared_ptr<std::byte> memory_;
  int64_t memory_bytes_ = 0;

  // Kept between calls only so that they need not be allocated again.
  std::vector<int64_t> key_;
  Overlaps overlaps_;
};

}  // namespace pippin
