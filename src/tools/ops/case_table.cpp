#include "tools/ops/case_table.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/error.h"
#include "base/storage.h"
#include "base/words.h"

namespace pippin {
namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string trimmed(std::string cell) {
  cell.erase(cell.find_last_not_of(" \t") + 1);
  return cell.erase(0, cell.find_first_not_of(" \t"));
}

std::vector<std::string_view> lines_of(std::string_view file) {
  std::vector<std::string_view> lines;
  while (!file.empty()) {
    const size_t end = std::min(file.find_first_of("\r\n"), file.size());
    lines.push_back(file.substr(0, end));
    file.remove_prefix(end);
    file.remove_prefix(file.starts_with("\r\n") ? 2 : std::min<size_t>(file.size(), 1));
  }
  return lines;
}

/// A spreadsheet that expected semicolons puts a whole row in one cell, and saves that in quotes.
std::string unwrapped(std::string_view line) {
  const std::string_view cell = line.substr(0, line.find_last_not_of(';') + 1);
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return std::string(line);
  std::string row;
  for (size_t i = 1; i + 1 < cell.size(); ++i) {
    row += cell[i];
    if (cell[i] == '"' && cell[++i] != '"') return std::string(line);
  }
  return row;
}

/// Nothing if a quote is left open. No cell that matters holds a quote, so they are all dropped.
std::optional<Cells> cells_of(std::string_view line, char separator) {
  Cells cells(1);
  bool is_quoted = false;
  for (const char c : line) {
    if (c == '"') {
      is_quoted = !is_quoted;
    } else if (c == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (std::string& cell : cells) cell = trimmed(std::move(cell));
  return is_quoted ? std::nullopt : std::optional(cells);
}

/// A spreadsheet pads each row to the longest one.
void drop_padding(Cells& cells, size_t least) {
  while (cells.size() > least && cells.back().empty()) cells.pop_back();
}

struct Header {
  static std::optional<Header> of(std::string_view line) {
    for (const char separator : {',', ';', '\t'}) {
      Cells names = cells_of(line, separator).value_or(Cells());
      drop_padding(names, 0);
      const auto column = [&](std::string_view name) -> size_t {
        const auto is_it = [&](const std::string& cell) {
          return lower_case(cell) == lower_case(name);
        };
        return std::ranges::find_if(names, is_it) - names.begin();
      };
      const Header header{separator, names.size(), column("op_name"), column("op_params")};
      if (std::max(header.op, header.parameters) < header.width) return header;
    }
    return std::nullopt;
  }

  /// Nothing for a blank row.
  std::optional<OpCase> read(std::string_view line, int number) const {
    std::optional<Cells> cells = cells_of(line, separator);
    if (!cells) return OpCase{.line = number, .problem = "a quote is not closed"};
    if (std::ranges::all_of(*cells, &std::string::empty)) return std::nullopt;
    drop_padding(*cells, width);
    if (cells->size() < width) {
      return OpCase{.line = number,
                    .problem = text("expected {} columns, but found {}", width, cells->size())};
    }
    // Without quotes, the commas among the parameters have cut them into more cells.
    const size_t surplus = cells->size() - width;
    return OpCase{(*cells)[op + (op > parameters ? surplus : 0)],
                  joined(std::span(*cells).subspan(parameters, surplus + 1), ","), number};
  }

  char separator;
  size_t width;
  size_t op;
  size_t parameters;
};

}  // namespace

std::vector<OpCase> parse_cases(std::string_view file) {
  if (file.find('\0') != file.npos) throw Error("is not UTF-8 text", "save it as CSV, in UTF-8");
  if (file.starts_with(kByteOrderMark)) file.remove_prefix(kByteOrderMark.size());
  std::optional<Header> header;
  std::vector<OpCase> cases;
  int number = 0;
  // A title may come before the header, and tables that were joined repeat it.
  for (const std::string_view saved : lines_of(file)) {
    const std::string line = unwrapped(saved);
    ++number;
    if (const auto found = Header::of(line)) {
      header = found;
    } else if (auto found_case = header ? header->read(line, number) : std::nullopt) {
      cases.push_back(std::move(*found_case));
    }
  }
  if (header) return cases;
  throw Error(
      "has no header with the columns op_name and op_params",
      "llama.cpp's tables are in its docs/ops, and test-backend-ops --output csv makes one");
}

std::vector<OpCase> read_cases(const std::filesystem::path& path) {
  return within(path.string(), [&] { return parse_cases(Storage::map(path)->chars()); });
}

}  // namespace pippin
