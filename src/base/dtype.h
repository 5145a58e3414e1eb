#pragma once

// From run-time element types to C++ types, and conversions between elements.

#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

#include "base/error.h"
#include "base/half.h"
#include "pippin/dtype.h"

namespace pippin {

constexpr bool is_float(DType dtype) { return dtype >= DType::f16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_float(dtype); }
/// Whether it is one of the floats that are stored but never computed in.
constexpr bool is_narrow(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
/// The type in which values of `dtype` are computed.
constexpr DType widened(DType dtype) { return is_narrow(dtype) ? DType::f32 : dtype; }

inline std::string to_string(DType dtype) { return std::string(name_of(dtype)); }
std::optional<DType> dtype_named(std::string_view name);

/// A stored boolean. Any byte but zero is true, so that no file can hold an invalid `bool`.
struct Bool {
  uint8_t byte;
};

/// Calls `visitor(T{})` with the C++ type that stores one element of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor(Bool{});
    case DType::i8: return visitor(int8_t{});
    case DType::u8: return visitor(uint8_t{});
    case DType::i16: return visitor(int16_t{});
    case DType::u16: return visitor(uint16_t{});
    case DType::i32: return visitor(int32_t{});
    case DType::u32: return visitor(uint32_t{});
    case DType::i64: return visitor(int64_t{});
    case DType::u64: return visitor(uint64_t{});
    case DType::f16: return visitor(Half{});
    case DType::bf16: return visitor(BFloat16{});
    case DType::f32: return visitor(float{});
    case DType::f64: break;
  }
  return visitor(double{});
}

/// Calls `visitor(T{})` with an unsigned integer as wide as `dtype`, for code that only moves bits.
template <class Visitor>
decltype(auto) visit_width(DType dtype, Visitor&& visitor) {
  switch (size_of(dtype)) {
    case 1: return visitor(uint8_t{});
    case 2: return visitor(uint16_t{});
    case 4: return visitor(uint32_t{});
    default: return visitor(uint64_t{});
  }
}

template <class T>
inline constexpr bool kIsNarrow = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

/// The meaning of a cast. Floats round to nearest. A float becomes an integer by truncation,
/// saturating, with NaN as zero. Integers wrap.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(value.byte != 0 ? 1 : 0);
  } else if constexpr (kIsNarrow<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool{value != 0};
  } else if constexpr (kIsNarrow<To> && std::is_integral_v<From>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value == value ? static_cast<To>(value) : To{0};
  } else {
    return static_cast<To>(value);
  }
}

/// Element `index` from `base`, which need not be aligned: weights inside an ONNX file aren't.
template <class T>
T load_unaligned(const void* base, int64_t index = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(base) + index * int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <class T>
void store_unaligned(void* base, int64_t index, T value) {
  std::memcpy(static_cast<char*>(base) + index * int64_t{sizeof(T)}, &value, sizeof(T));
}

/// Element `index` of an array of `dtype`, cast to `T`.
template <class T>
T read_as(DType dtype, const void* base, int64_t index = 0) {
  return visit_dtype(dtype, [&]<class S>(S) { return convert<T>(load_unaligned<S>(base, index)); });
}

/// Casts `value` to `dtype`, and stores it as element `index`.
template <class T>
void write_as(DType dtype, void* base, int64_t index, T value) {
  visit_dtype(dtype, [&]<class S>(S) { store_unaligned(base, index, convert<S>(value)); });
}

}  // namespace pippin

PIPPIN_FORMATTABLE(pippin::DType);
