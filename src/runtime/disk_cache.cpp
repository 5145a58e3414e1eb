// An entry is a file that is named for its key's digest, and holds a checksum and then the content.

#include "runtime/disk_cache.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/private_folder.h"
#include "base/sha256.h"
#include "base/storage.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestSize = 64;

fs::path default_root() {
  const auto setting = [](const char* name) -> fs::path {
    const char* value = std::getenv(name);
    return value ? value : "";
  };
  if (fs::path root = setting("PIPPIN_CACHE_DIR"); !root.empty()) return root;
  if (const fs::path caches = setting("XDG_CACHE_HOME"); caches.is_absolute())
    return caches / "pippin";
  const fs::path home = setting("HOME");
  return home.is_absolute() ? home / ".cache" / "pippin" : fs::path();
}

std::string name_of(DiskCache::Key key) {
  std::string parts;
  for (const std::string_view part : key) parts += text("{}:{}", part.size(), part);
  return sha256(parts);
}

/// It covers the name, so that one entry can't pass for another.
std::string checksum(const std::string& name, std::string_view content) {
  return sha256(name + sha256(content));
}

/// Whether it is an entry, or a draft of one, which a killed process may have left.
bool is_ours(const std::string& name) {
  return name.starts_with(".pippin-") ||
         (name.size() == kDigestSize && name.find_first_not_of("0123456789abcdef") == name.npos);
}

}  // namespace

DiskCache::DiskCache() : DiskCache(default_root()) {}

DiskCache::DiskCache(const fs::path& root, int64_t max_bytes) : max_bytes_(max_bytes) {
  if (!root.empty() && make_private_folder(root / "entries")) folder_ = root / "entries";
}

std::optional<std::string> DiskCache::find(Key key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = name_of(key);
  std::shared_ptr<const Storage> file;
  try {
    file = Storage::map(folder_ / name);
  } catch (const Error&) {
    return std::nullopt;
  }
  const std::string_view entry = file->chars();
  const std::string_view content = entry.substr(std::min(kDigestSize, entry.size()));
  if (!entry.starts_with(checksum(name, content))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(folder_ / name, fs::file_time_type::clock::now(), ignored);
  return std::string(content);
}

void DiskCache::store(Key key, std::string_view content) const {
  if (folder_.empty() || std::ssize(content) > max_bytes_) return;
  const std::string name = name_of(key);
  std::error_code ignored;
  fs::remove(folder_ / name, ignored);  // A link or a pipe would be written through.
  try {
    OutputFile file(folder_ / name);
    file.write(checksum(name, content));
    file.write(content);
    file.commit();
  } catch (const Error&) {
    // The disk may be full, and trimming may help the next entry.
  }
  trim();
}

std::string DiskCache::find_or_compile(Key key, std::string_view what,
                                       const std::function<std::string()>& compile) const {
  if (std::optional<std::string> found = find(key)) return std::move(*found);
  log_line("compile", what);
  std::string content = compile();
  store(key, content);
  return content;
}

void DiskCache::trim() const {
  struct Entry {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error), end; !error && at != end; at.increment(error)) {
    if (!is_ours(at->path().filename())) continue;
    std::error_code gone;  // Another process may be trimming too.
    Entry entry{at->last_write_time(gone), static_cast<int64_t>(at->file_size(gone)), at->path()};
    if (!gone) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes_) fs::remove(entry.path, error);
  }
}

}  // namespace pippin
