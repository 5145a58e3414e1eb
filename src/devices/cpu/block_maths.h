#pragma once

#include "devices/cpu/loops.h"

namespace pippin::cpu {

/// Vector arithmetic on blocks of f32 that have one size.
struct BlockMaths {
  const KernelSet& kernels;
  int64_t rows;
  int64_t columns;

  void set(const Block& out, Fn fn, const Block& a, const Block& b = {}) const {
    kernels.apply(fn, DType::f32)({out, {a, b}, rows, columns});
  }
  void update(const Block& x, Fn fn, const Block& other) const { set(x, fn, x, other); }
  void update(const Block& x, Fn fn, float other) const { set(x, fn, x, {&other, 0, 0}); }

  // These two take any steps.
  void copy(const Block& from, const Block& to) const {
    copy_block(kernels, DType::f32, from, to, rows, columns);
  }
  void clear(const Block& x) const {
    float zero = 0;
    copy({&zero, 0, 0}, x);
  }
};

}  // namespace pippin::cpu
