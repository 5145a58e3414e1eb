#pragma once

#include <list>

#include "base/fork.h"
#include "import/deferred.h"
#include "runtime/executable.h"

namespace pippin {

/// The executables that a deferred model has been compiled to, for its recent runs.
class Variants {
 public:
  Variants(std::shared_ptr<const DeferredModel> model, Targets targets, CompileOptions options)
      : model_(std::move(model)), targets_(std::move(targets)), options_(options) {}

  const DeferredModel& model() const { return *model_; }
  /// The one that runs these inputs. It has no name, and may be deferred itself.
  std::shared_ptr<const Executable> suited_to(std::span<const TensorView> inputs) const;
  /// Forgets them all.
  void clear() const;

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Executable> executable;
  };

  std::shared_ptr<const DeferredModel> model_;
  Targets targets_;
  CompileOptions options_;
  mutable ForkSafeMutex mutex_;
  mutable std::list<Entry> recent_;  // The latest first.
};

}  // namespace pippin
