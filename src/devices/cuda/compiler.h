#pragma once

#include <memory>
#include <string>
#include <vector>

#include "devices/cuda/libraries.h"
#include "devices/gpu/driver.h"

namespace pippin::cuda {

/// NVRTC, set up for one architecture. It needs no GPU.
class Compiler {
 public:
  /// `architecture` is 90 for sm_90. Throws if NVRTC has dropped it. For a GPU that is newer than
  /// NVRTC, the result is PTX, which the driver finishes. `options` add to the usual ones.
  Compiler(std::shared_ptr<const Nvrtc> nvrtc, int architecture,
           const std::vector<std::string>& options = {});

  /// NVRTC's version and options.
  std::string description() const;
  /// Returns a module's image, or throws with the log.
  std::string build(const gpu::Source& source) const;

 private:
  std::shared_ptr<const Nvrtc> nvrtc_;
  std::vector<std::string> options_;
  bool gives_ptx_ = false;
};

}  // namespace pippin::cuda
