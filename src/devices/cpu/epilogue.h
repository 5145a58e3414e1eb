#pragma once

#include "devices/cpu/kernels.h"
#include "devices/cpu/register_epilogue.h"

namespace pippin::cpu {

/// What follows a conv in its fusion, for a kernel that finishes every channel of some pixels at a
/// time: as much as can be in registers, and the rest as a program. Its rows are the pixels.
class ConvEpilogue {
 public:
  enum class Result : uint8_t {
    stored,  ///< In the fusion's stores.
    kept,    ///< In place of the sums, for a later stage of the same kernel.
  };

  ConvEpilogue(const Binding& binding, const Fusion& fusion, Result result);

  int64_t channels() const { return channels_; }
  /// From one pixel's sums to the next's.
  int64_t pitch() const { return round_up(channels_, kMaxLanes); }
  int64_t scratch_bytes() const { return rest_ ? rest_->scratch_bytes : 0; }

  /// For a tile whose sums start at this pixel and channel.
  Finish start(const Frame& frame, int64_t pixel, int64_t channel = 0) const {
    return registers_.at(frame, pixel, channel);
  }
  /// Does what that left to do.
  void complete(const Frame& frame, std::byte* scratch, Range pixels, float* sums) const {
    if (rest_) rest_->run(frame, scratch, pixels, {0, channels_}, sums);
  }

 private:
  int64_t channels_;
  RegisterEpilogue registers_;
  std::optional<TileProgram> rest_;
};

}  // namespace pippin::cpu
