#include "tools/input_sets.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/words.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 6> kExtensions = {".npy", ".npz", ".safetensors",
                                                         ".png", ".jpg", ".jpeg"};

struct Folder {
  std::string prefix;  // "NAME=", or nothing.
  fs::path path;
  std::map<std::string, fs::path> files{};
};

/// A path may hold a '=', so the whole argument is tried first.
std::optional<Folder> folder_in(const std::string& argument) {
  std::error_code ignored;
  const size_t start = fs::exists(argument, ignored) ? 0 : argument.find('=') + 1;
  if (!fs::is_directory(argument.substr(start), ignored)) return std::nullopt;
  return Folder{argument.substr(0, start), argument.substr(start)};
}

bool has_input_extension(const fs::path& file) {
  return std::ranges::count(kExtensions, lower_case(file.extension().string())) > 0;
}

/// Hidden files are passed over in silence.
void list_files(Folder& folder, std::vector<std::string>& notes) {
  std::map<fs::path, int> stems;
  std::vector<fs::path> files;
  std::vector<std::string> others;
  std::error_code error;
  for (fs::directory_iterator entry(folder.path, error), end; entry != end;
       entry.increment(error)) {
    const fs::path& file = entry->path();
    std::error_code ignored;
    if (file.filename().string().starts_with('.')) continue;
    if (entry->is_directory(ignored) || !has_input_extension(file)) {
      others.push_back(file.filename());
      continue;
    }
    files.push_back(file);
    ++stems[file.stem()];
  }
  check(!error, "cannot be read: {}", error.message());
  if (files.empty()) {
    throw Error("holds no inputs",
                text("only these files count, and not in subfolders: {}", joined(kExtensions)));
  }
  for (const fs::path& file : files) {
    const std::string name = stems[file.stem()] == 1 ? file.stem() : file.filename();
    check(folder.files.emplace(name, file).second, "holds two inputs called \"{}\"", name);
  }
  if (others.empty()) return;
  notes.push_back(text("{}: left out \"{}\"{}", folder.path.string(), std::ranges::min(others),
                       others.size() == 1
                           ? ", which is not an input file"
                           : text(" and {} more that are not input files", others.size() - 1)));
}

void check_partners(const Folder& folder, const Folder& other) {
  for (const auto& [name, file] : folder.files) {
    if (other.files.contains(name)) continue;
    throw Error(text("{} has no partner in {}", file.string(), other.path.string()),
                "folders are paired by their files' names, less the extensions");
  }
}

}  // namespace

InputSets find_input_sets(std::span<const std::string> arguments) {
  InputSets found;
  std::vector<Folder> folders;
  std::vector<std::string> shared;
  for (const std::string& argument : arguments) {
    std::optional<Folder> folder = folder_in(argument);
    if (!folder) {
      shared.push_back(argument);
      continue;
    }
    within(folder->path.string(), [&] { list_files(*folder, found.notes); });
    found.folders.push_back(folder->path);
    folders.push_back(std::move(*folder));
    check_partners(folders.front(), folders.back());
    check_partners(folders.back(), folders.front());
  }
  if (folders.empty()) return {.sets = {{"", shared}}};

  for (const auto& [name, first] : folders.front().files) {
    InputSet& set = found.sets.emplace_back(InputSet{name, shared});
    for (const Folder& folder : folders)
      set.arguments.push_back(folder.prefix + folder.files.at(name).string());
  }
  return found;
}

}  // namespace pippin
