#include "base/dtype.h"

#include <algorithm>
#include <array>

namespace pippin {
namespace {

constexpr std::array<std::string_view, 13> kNames = {
    "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"};

}  // namespace

int64_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return int64_t{sizeof(element)}; });
}

std::string_view name_of(DType dtype) { return kNames.at(static_cast<size_t>(dtype)); }

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace pippin
