#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "api/options.h"
#include "api/trace.h"
#include "base/fork.h"

namespace pippin {

/// A trace, compiled for the calls whose arguments broadcast in one way.
struct CompiledTrace {
  /// The first results go to `given`, and their tensors are null.
  std::vector<Tensor> run_with_some(const TracedCall& call,
                                    std::span<const TensorView> given) const;
  std::vector<Tensor> run(const TracedCall& call) const { return run_with_some(call, {}); }
  void run(const TracedCall& call, std::span<const TensorView> results) const;
  std::vector<std::string> kernels(const TracedCall& call) const;

  std::shared_ptr<const Trace> trace;
  std::unique_ptr<const Executable> executable;  ///< Null for a function that returns nothing.
  /// What the executable takes after the arguments.
  std::vector<Dim> sizes;
  /// For each symbol, whether it is 1 in the calls that this serves.
  std::vector<bool> is_one;
  /// The sizes that are the same in all of those calls.
  Bindings pinned;
  /// The GPU that holds their arguments, or -1.
  int gpu = -1;
};

/// The recent traces of one function, compiled. Safe to use from many threads.
class TraceCache {
 public:
  /// The most compiled traces that are kept. Each holds its arenas and its packed weights.
  static constexpr size_t kCapacity = 64;

  explicit TraceCache(const Options& options);

  /// Traces `body` and compiles, as far as is needed. No lock is held meanwhile.
  std::shared_ptr<const CompiledTrace> find(const TracedCall& call, const Function::Body& body);

 private:
  void compile(CompiledTrace& entry, const TracedCall& call) const;

  Settings settings_;
  ForkSafeMutex mutex_;
  std::list<std::shared_ptr<const CompiledTrace>> entries_;  // The latest first.
};

}  // namespace pippin
