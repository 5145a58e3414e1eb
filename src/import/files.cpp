#include "import/files.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/words.h"
#include "formats/foreign.h"

namespace pippin::importer {
namespace {

namespace fs = std::filesystem;

bool is_web_page(std::string_view bytes) {
  std::string start = lower_case(bytes.substr(0, 256));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  return start.starts_with("<!doctype html") || start.starts_with("<html");
}

bool is_under(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

/// With every link followed, as far as the path exists. One round is not enough: it turns
/// "absent/../link" into "link", and stops there.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::weakly_canonical(path, error);
  if (!error) result = fs::weakly_canonical(result, error);
  check(!error, "cannot be opened: {}", error.message());
  return result;
}

}  // namespace

void refuse_placeholder(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    throw Error("the file is a Git LFS pointer, not the data that it points to",
                "run `git lfs pull` in its repository");
  }
  if (is_web_page(bytes)) {
    throw Error("the file is an HTML page",
                "the download saved a web page; use the link to the raw file, and sign in if the "
                "site asks for it");
  }
}

Message model_message(const Storage& file) {
  const std::string_view bytes = file.chars();
  if (bytes.empty()) throw Error("the file is empty", "download or export the model again");
  refuse_placeholder(bytes);
  if (const auto format = foreign_format_of(bytes); format && !format->hint_for_model.empty()) {
    throw Error(text("the file is {}", format->name), std::string(format->hint_for_model));
  }
  return Message::whole_file(bytes);
}

WeightFiles::WeightFiles(const fs::path& model_folder, const fs::path& model_file)
    : base_(fs::absolute(model_file).parent_path()),
      given_folder_(resolved(model_folder.empty() ? "." : model_folder)),
      resolved_folder_(resolved(model_file).parent_path()) {}

fs::path WeightFiles::locate(std::string_view name) const {
  if (base_.empty()) {
    throw Error("a model that is given as bytes cannot have weight files",
                "load the model by its path");
  }
  check(!name.empty() && name.find('\0') == std::string_view::npos, "this is not a file's name");
  // Beside the model as it was named or, if that is a link, beside the file that it leads to.
  for (const fs::path& folder : {base_, resolved_folder_}) {
    fs::path path = resolved(folder / name);
    const bool is_allowed = is_under(path, given_folder_) || is_under(path, resolved_folder_);
    if (!is_allowed && folder == base_) {
      throw Error("it lies outside the model's folder",
                  "a model may read only its own files; move the weights next to it");
    }
    std::error_code ignored;
    if (is_allowed && fs::exists(path, ignored)) return path;
  }
  throw Error("it is missing", "copy or download the model together with its weight files");
}

WeightFiles::Part WeightFiles::read(std::string_view name, int64_t offset, int64_t size) {
  return within(text("weight file \"{}\"", name), [&] {
    auto found = mapped_.find(name);
    if (found == mapped_.end()) {
      auto storage = Storage::map(locate(name));
      refuse_placeholder(storage->chars());
      found = mapped_.emplace(name, std::move(storage)).first;
    }
    const std::string_view bytes = found->second->chars();
    if (offset < 0 || size < 0 || offset > std::ssize(bytes) - size) {
      throw Error(text("it is cut off, or the model is damaged: {} bytes are needed at offset {}, "
                       "but the file has {}",
                       size, offset, bytes.size()),
                  "download or export the model again");
    }
    return Part{found->second, bytes.substr(offset, size)};
  });
}

ModelFile ModelFile::open(const fs::path& folder, const fs::path& file) {
  const auto storage = Storage::map(file);
  return {storage, model_message(*storage), WeightFiles(folder, file)};
}

}  // namespace pippin::importer
