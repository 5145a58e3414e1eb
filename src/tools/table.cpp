#include "tools/table.h"

#include <algorithm>

#include "base/error.h"

namespace pippin {
namespace {

bool is_control(unsigned char byte) { return byte < ' ' || byte == 0x7f; }

/// In UTF-8 characters.
int64_t width_of(std::string_view cell) {
  return std::ranges::count_if(cell, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void Table::add(std::vector<std::string> row) {
  row.resize(alignment_.size());
  for (std::string& cell : row) std::ranges::replace_if(cell, is_control, ' ');
  rows_.push_back(std::move(row));
}

std::string Table::lines(std::string_view indent) const {
  std::vector<int64_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string result;
  for (const auto& row : rows_) {
    result += indent;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      result += alignment_[i] == '>' ? padding + row[i] : row[i] + padding;
      result += "  ";
    }
    result.erase(result.find_last_not_of(' ') + 1);
    result += '\n';
  }
  return result;
}

std::string section(std::string_view title, const Table& table) {
  return table.empty() ? "" : text("\n{}\n{}", title, table.lines("  "));
}

}  // namespace pippin
