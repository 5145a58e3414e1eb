#pragma once

#include <map>
#include <mutex>

#include "devices/gpu/script.h"

namespace pippin::gpu {

/// Who has won each contest between a library and a generated kernel. The two round differently, so
/// a verdict is final: it is kept here, and in the disk cache for other models and processes.
class Verdicts {
 public:
  /// The seconds taken by what a function writes, as a script of its own.
  using Stopwatch = std::function<double(const std::function<void(ScriptWriter&)>&)>;

  /// If there is no verdict yet, times both ways on stand-ins for the tensors that `writer` has.
  bool library_wins(const Contest& contest, const ScriptWriter& writer,
                    const Stopwatch& stopwatch) const;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::string, bool> known_;
};

}  // namespace pippin::gpu
