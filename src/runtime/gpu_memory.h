#pragma once

// Inputs and outputs that the caller keeps on a GPU. They can be used only by a program that is one
// stage on that GPU, since the host handles whatever passes between stages.

#include <span>

#include "runtime/program.h"

namespace pippin {

/// What a `CompiledGraph` also is, if it can work in a caller's GPU memory.
class GpuMemory {
 public:
  virtual ~GpuMemory() = default;

  virtual bool holds(const TensorView& view) const = 0;
  /// `get()` is the address. It is called only where `holds` has been true.
  virtual std::shared_ptr<void> allocate(int64_t bytes) const = 0;
};

/// Throws for a tensor that the program can't reach.
void check_memory(const Program& program, std::span<const TensorView> inputs,
                  std::span<const TensorView> outputs);

/// A tensor for a result: on the GPU if an input is, and otherwise on the host.
Tensor new_output(const Program& program, std::span<const TensorView> inputs, DType dtype,
                  const Extents& shape);

}  // namespace pippin
