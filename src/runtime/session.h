#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "runtime/executable.h"

namespace pippin {

/// One thread's arena, and the schedules of its recent calls.
class Session {
 public:
  /// Stands in for running a step, which it must do itself.
  using StepRunner = std::function<void(const Step&, const Frame&)>;

  explicit Session(const Executable& executable) : executable_(executable) {}

  void run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
           const StepRunner& runner = nullptr);

 private:
  struct Entry {
    std::vector<int64_t> key;
    Schedule schedule;
  };

  const Schedule& schedule_for(std::span<const TensorView> inputs,
                               std::span<const TensorView> outputs);

  const Executable& executable_;
  std::list<Entry> recent_;  // The latest first.
  std::shared_ptr<std::byte> memory_;
  int64_t memory_bytes_ = 0;

  // Kept between calls only so that they need not be allocated again.
  std::vector<int64_t> key_;
  std::vector<Alias> aliases_;
};

}  // namespace pippin
