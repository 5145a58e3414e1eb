#pragma once

// Cases of ops, in the words of llama.cpp's `test-backend-ops`.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace pippin {

struct OpCase {
  std::string op;          ///< Such as "GET_ROWS".
  std::string parameters;  ///< Such as "type=q4_0,n=256,m=5,r=4,be1=1,be2=1,v=0".
  /// In its file, or its place in Pippin's own table. From 1.
  int line = 0;
  /// Why its line can't be read, if it can't.
  std::string problem{};
};

/// Pippin's own: every op and every type, at sizes that take moments.
std::vector<OpCase> built_in_cases();

/// Reads the columns `op_name` and `op_params` of a table, as llama.cpp or a spreadsheet saved it.
std::vector<OpCase> parse_cases(std::string_view file);
std::vector<OpCase> read_cases(const std::filesystem::path& path);

}  // namespace pippin
