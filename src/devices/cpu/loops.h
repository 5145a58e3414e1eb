#pragma once

// A loop for every op and element type: the instruction set's own where it has one, and otherwise
// plain code.

#include "devices/cpu/kernel_set.h"

namespace pippin::cpu {

Loop apply_loop(const KernelSet& kernels, Fn fn, DType dtype);
Loop select_loop(const KernelSet& kernels, DType dtype);
Loop cast_loop(const KernelSet& kernels, DType from, DType to);
Loop mark_loop(const KernelSet& kernels, DType as);
Loop reduce_loop(const KernelSet& kernels, Reduction kind, DType dtype);
/// The best way to copy between blocks with these pitches and steps, which may be any.
Loop copy_loop(const KernelSet& kernels, DType dtype, const Block& from, const Block& to);

inline void copy_block(const KernelSet& kernels, DType dtype, const Block& from, const Block& to,
                       int64_t rows, int64_t columns) {
  copy_loop(kernels, dtype, from, to)({to, {from}, rows, columns});
}

}  // namespace pippin::cpu
