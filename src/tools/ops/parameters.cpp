#include "tools/ops/parameters.h"

#include <charconv>
#include <cmath>

namespace pippin {
namespace {

/// Cuts at the commas that are outside brackets.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < list.size(); ++i) {
    depth += list[i] == '[' ? 1 : list[i] == ']' ? -1 : 0;
    if (list[i] != ',' || depth != 0) continue;
    items.push_back(list.substr(start, i - start));
    start = i + 1;
  }
  if (!list.empty()) items.push_back(list.substr(start));
  return items;
}

template <class T>
std::optional<T> number_in(std::string_view word) {
  T number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number)
                                                                  : std::nullopt;
}

[[noreturn]] void reject(std::string_view key, std::string_view wanted, std::string_view found) {
  fail("expected {} for {}, but found \"{}\"", wanted, key, found);
}

}  // namespace

Parameters::Parameters(std::string_view list) {
  for (const std::string_view item : items_of(list)) {
    const size_t equals = item.find('=');
    const std::string_view key = item.substr(0, equals);
    const std::string_view value = equals == item.npos ? "1" : item.substr(equals + 1);
    check(values_.emplace(key, value).second, "the parameter \"{}\" is repeated", key);
  }
}

std::string_view Parameters::word(std::string_view key) {
  const auto found = values_.find(key);
  check(found != values_.end(), "the parameter \"{}\" is missing", key);
  used_.insert(found->first);
  return found->second;
}

int64_t Parameters::integer(std::string_view key, int64_t least) {
  const auto number = number_in<int32_t>(word(key));
  if (!number || *number < least) reject(key, text("an i32 of {} or more", least), word(key));
  return *number;
}

bool Parameters::flag(std::string_view key) {
  if (word(key) != "0" && word(key) != "1") reject(key, "0 or 1", word(key));
  return word(key) == "1";
}

float Parameters::real(std::string_view key) {
  const auto number = number_in<float>(word(key));
  if (!number || std::isnan(*number)) reject(key, "a number", word(key));
  return *number;
}

const ggml::ElementType& Parameters::type(std::string_view key) {
  return ggml::ElementType::named(word(key));
}

ggml::PerAxis Parameters::list(std::string_view key, size_t count, int64_t least) {
  const std::string_view value = word(key);
  const auto require = [&](bool holds) {
    if (!holds) reject(key, text("a list of {} integers of {} or more", count, least), value);
  };
  require(value.starts_with('[') && value.ends_with(']'));
  const std::vector<std::string_view> items = items_of(value.substr(1, value.size() - 2));
  require(items.size() == count);
  ggml::PerAxis result = {1, 1, 1, 1};
  for (size_t i = 0; i < count; ++i) {
    result[i] = number_in<int32_t>(items[i]).value_or(-1);
    require(result[i] >= least);
  }
  return result;
}

void Parameters::check_all_are_used() const {
  for (const auto& [key, value] : values_)
    check(used_.contains(key), "the parameter \"{}\" is unknown", key);
}

}  // namespace pippin
