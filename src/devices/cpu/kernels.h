#pragma once

// The CPU's kernels. Each `bind_` function adds the steps of one fusion to a schedule.
//
// Work is cut into tasks by output, and no cut changes the order of a sum, so results don't depend
// on the number of threads.

#include <algorithm>
#include <map>

#include "devices/cpu/machine.h"
#include "devices/cpu/packing.h"
#include "runtime/binder.h"

namespace pippin::cpu {

/// The taps of a product without a window.
inline constexpr int64_t kOneTap = 0;

/// What a kernel is bound with.
struct Binding {
  const Machine& machine;
  Binder& binder;
  const Fusion& fusion;
  /// The weights that were packed ahead of time, by the id of the node that reads them.
  const std::map<int, PackedWeights>& packed;
};

void bind_program(const Binding& binding);
void bind_matmul(const Binding& binding);
void bind_conv(const Binding& binding);
void bind_attention(const Binding& binding);
void bind_pool(const Binding& binding);
void bind_moments(const Binding& binding);
void bind_resample(const Binding& binding);
void bind_fft(const Binding& binding);
void bind_gather(const Binding& binding);
void bind_flat_index(const Binding& binding);
void bind_scatter(const Binding& binding);
void bind_argsort(const Binding& binding);
void bind_cumsum(const Binding& binding);
void bind_suppress(const Binding& binding);
void bind_uniform(const Binding& binding);
void bind_recurrent(const Binding& binding);
void bind_compressed_gather(const Binding& binding);
void bind_dequantize(const Binding& binding);
/// The last resort: the op's reference evaluation.
void bind_reference(const Binding& binding);

struct TileProgram;
/// Runs a program without anchors, whose widest value has so many elements.
Step program_step(const Machine& machine, std::string_view name, TileProgram program,
                  int64_t elements);
Step copy_step(const Machine& machine, const Place& from, const Place& to);

/// The order in memory of [batch, channels, spatial axes...] with the channels last.
inline Axes channels_last(int rank) {
  Axes order = all_axes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// Carves a thread's scratch memory into arrays.
class ScratchPlan {
 public:
  template <class T>
  struct Array {
    int64_t offset = 0;
    T* in(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
  };

  template <class T>
  Array<T> add(int64_t count) {
    const int64_t size = round_up(checked_mul(count, sizeof(T)), kCacheLine);
    return {std::exchange(bytes_, checked_add(bytes_, size))};
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace pippin::cpu
