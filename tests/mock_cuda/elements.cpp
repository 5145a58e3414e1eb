#include "mock.h"

#include "base/half.h"

namespace mock {

using pippin::DType;

double load(DType dtype, const void* base, int64_t index) {
  if (dtype == DType::f32) return static_cast<const float*>(base)[index];
  return dtype == DType::f16
             ? static_cast<float>(static_cast<const pippin::Half*>(base)[index])
             : static_cast<float>(static_cast<const pippin::BFloat16*>(base)[index]);
}

void store(DType dtype, void* base, int64_t index, double value) {
  if (dtype == DType::f32) static_cast<float*>(base)[index] = static_cast<float>(value);
  if (dtype == DType::f16) static_cast<pippin::Half*>(base)[index] = pippin::Half(value);
  if (dtype == DType::bf16) static_cast<pippin::BFloat16*>(base)[index] = pippin::BFloat16(value);
}

}  // namespace mock
