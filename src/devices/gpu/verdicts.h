#pragma once

#include <map>
#include <mutex>

#include "devices/gpu/script.h"

namespace pippin::gpu {

/// Who has won each contest between a library's routines and a generated kernel. They round
/// differently, so a verdict is final: it is kept here, and in the disk cache for other models and
/// processes.
class Verdicts {
 public:
  /// The seconds taken by what a function writes, as a script of its own.
  using Stopwatch = std::function<double(const std::function<void(ScriptWriter&)>&)>;

  /// If there is no verdict yet, times each way on stand-ins for the tensors that `writer` has.
  /// Null if the generated kernel wins.
  std::shared_ptr<const Routine> winner(const Contest& contest, const ScriptWriter& writer,
                                        const Stopwatch& stopwatch) const;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::string, int> known_;
};

}  // namespace pippin::gpu
