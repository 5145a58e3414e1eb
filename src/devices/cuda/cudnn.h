#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "devices/cuda/context.h"
#include "devices/cuda/cudnn_plan.h"

namespace pippin::cuda {

/// Conv and attention by cuDNN. It must outlive its routines.
class Dnn {
 public:
  static constexpr std::string_view kName = "cudnn";

  Dnn(const Folders& folders, const PrimaryContext& context);

  /// Null for a problem that cuDNN is not made for. Throws if it has no engine.
  std::unique_ptr<const gpu::Routine> plan(const gpu::ConvProblem& problem) const;
  std::unique_ptr<const gpu::Routine> plan(const gpu::AttentionProblem& problem) const;

 private:
  class Operation;

  struct Request {
    std::string problem;
    /// Adds an operation to a plan, and returns it.
    std::function<const Descriptor&(CudnnPlan&)> describe;
    size_t first_engine = 0;
  };

  std::unique_ptr<const gpu::Routine> routine_for(const Request& request) const;

  Cudnn api_;
  const PrimaryContext& context_;
  std::shared_ptr<cudnnContext> handle_;  ///< Only for planning.
  mutable std::mutex mutex_;
  /// Building one may compile a kernel, and layers repeat. Null for a problem that was refused.
  mutable std::map<std::pair<std::string, size_t>, std::shared_ptr<const CudnnPlan>> plans_;
};

}  // namespace pippin::cuda
