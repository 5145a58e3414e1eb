#pragma once

#include <cstdint>
#include <string_view>

#include "pippin/export.h"

namespace pippin {

/// The type of a tensor's elements. A `boolean` takes one byte.
enum class DType : uint8_t { boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64 };

/// Bytes in one element.
PIPPIN_API int64_t size_of(DType dtype);

/// "bool", "i8", ..., "f64".
PIPPIN_API std::string_view name_of(DType dtype);

}  // namespace pippin
