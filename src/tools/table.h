#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pippin {

/// Text in columns, each as wide as its widest cell.
class Table {
 public:
  /// `alignment` has a '<' or a '>' for each column.
  explicit Table(std::string_view alignment) : alignment_(alignment) {}

  /// Control characters become spaces: cells come from files, and go to a terminal.
  void add(std::vector<std::string> row);

  bool empty() const { return rows_.empty(); }
  std::string lines(std::string_view indent = "") const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

/// The table under a title, after an empty line, or nothing if it has no rows.
std::string section(std::string_view title, const Table& table);

}  // namespace pippin
