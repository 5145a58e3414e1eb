#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "pippin/error.h"

namespace pippin {

/// Formats without instantiating fmt's machinery in the caller: `vformat` is compiled once.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Error(format_arguments(pattern, fmt::make_format_args(args...)));
}

template <class... Args>
void check(bool holds, fmt::format_string<const Args&...> pattern, const Args&... args) {
  if (!holds) throw Error(format_arguments(pattern, fmt::make_format_args(args...)));
}

/// Calls `body`, and puts "`where`: " in front of any error that it throws.
template <class Body>
decltype(auto) within(std::string_view where, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    if (where.empty()) throw;
    throw Error(text("{}: {}", where, error.message()), error.hint());
  }
}

/// The items, each formatted with "{}".
template <class Range>
std::string joined(const Range& items, std::string_view separator = ", ") {
  std::string result;
  std::string_view before;
  for (const auto& item : items) result += text("{}{}", std::exchange(before, separator), item);
  return result;
}

}  // namespace pippin

/// Lets messages take a `Type` for which `to_string` is defined. Use it outside any namespace.
#define PIPPIN_FORMATTABLE(Type)                                                    \
  template <>                                                                       \
  struct fmt::formatter<Type> {                                                     \
    constexpr auto parse(format_parse_context& context) { return context.begin(); } \
    auto format(const Type& value, format_context& context) const {                 \
      auto out = context.out();                                                     \
      for (const char c : pippin::to_string(value)) *out++ = c;                     \
      return out;                                                                   \
    }                                                                               \
  }
