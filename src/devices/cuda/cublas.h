#pragma once

#include <memory>

#include "devices/cuda/context.h"

namespace pippin::cuda {

/// Matrix products by cuBLASLt. It must outlive its routines.
class Cublas {
 public:
  static constexpr std::string_view kName = "cublas";

  Cublas(const Folders& folders, const PrimaryContext& context);

  /// Null for a layout that cuBLASLt can't be told of. Throws if it has no kernel.
  std::unique_ptr<const gpu::Routine> plan(const gpu::MatMulProblem& problem) const;

 private:
  CublasLt api_;
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace pippin::cuda
