#include "devices/gpu/unit.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/error.h"
#include "devices/gpu/prelude.h"

namespace pippin::gpu {
namespace {

size_t word_count(const std::string& fields) {
  size_t count = 1 + std::ranges::count(fields, ',');
  for (size_t at = 0; (at = fields.find('[', at)) != std::string::npos;) {
    count += std::strtoul(&fields[++at], nullptr, 10) - 1;
  }
  return count;
}

/// Indents each line by the braces around it, and drops the empty ones.
std::string indented(std::string_view body) {
  std::string result;
  for (int64_t depth = 1; !body.empty();) {
    std::string_view line = body.substr(0, body.find('\n'));
    body.remove_prefix(std::min(line.size() + 1, body.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (line.empty()) continue;
    result.append(2 * (depth - (line[0] == '}' ? 1 : 0)), ' ').append(line) += '\n';
    depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
  }
  return result;
}

}  // namespace

Entry Unit::add(std::string_view name, const std::string& fields, const std::string& body,
                Scope scope, int groups_at_once) {
  const auto [entry, is_new] =
      known_.try_emplace(fields + body, Entry{functions_.size(), word_count(fields)});
  if (!is_new) return entry->second;

  functions_.push_back({text("{}_{}", name, functions_.size()), scope});
  constexpr std::string_view kByValue = "KERNEL($name, $groups, $name_words p) {\n  ENTER;\n";
  constexpr std::string_view kByAddress = R"(typedef struct { i64 address; } $name_table;
KERNEL($name, $groups, $name_table table) {
  ENTER;
  const $name_words p = *AT($name_words, table.address);
)";
  const std::string& full = functions_.back().name;
  texts_[static_cast<size_t>(scope)] +=
      text("\ntypedef struct {{ i64 {}; }} {}_words;\n", fields, full) +
      fill(entry->second.words <= kMaxWords ? kByValue : kByAddress,
           {{"name", full}, {"groups", std::to_string(groups_at_once)}}) +
      indented(body) + "}\n";
  return entry->second;
}

std::vector<Source> Unit::sources() const {
  std::vector<Source> sources{{"common", prelude(target_.dialect) + texts_[0]}};
  if (!texts_[1].empty()) sources.push_back({"graph", prelude(target_.dialect) + texts_[1]});
  return sources;
}

std::string fill(std::string_view pattern,
                 std::initializer_list<std::pair<std::string_view, std::string>> values) {
  std::string result;
  for (size_t sign = 0; (sign = pattern.find('$')) != std::string_view::npos;) {
    result += pattern.substr(0, sign);
    pattern.remove_prefix(sign + 1);
    const auto end = std::ranges::find_if(pattern, [](char c) { return std::isalpha(c) == 0; });
    const std::string_view name(pattern.begin(), end);
    const auto* value =
        std::ranges::find_if(values, [&](const auto& v) { return v.first == name; });
    check(value != values.end(), "a kernel's text has no value for ${}", name);
    result += value->second;
    pattern.remove_prefix(name.size());
  }
  return result.append(pattern);
}

}  // namespace pippin::gpu
