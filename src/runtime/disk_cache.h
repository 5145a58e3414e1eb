#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace pippin {

/// Keeps what is slow to make, such as compiled kernels, between processes. Any number of threads
/// and processes may share one. It never fails: a damaged entry is absent, and a folder that can't
/// be written, or that others could write, holds nothing.
class DiskCache {
 public:
  /// Everything that an entry's content depends on.
  using Key = std::initializer_list<std::string_view>;

  static constexpr int64_t kDefaultMaxBytes = int64_t{512} << 20;

  /// In `PIPPIN_CACHE_DIR`, or else `pippin` in `XDG_CACHE_HOME` or `~/.cache`.
  DiskCache();
  /// Past `max_bytes`, the entries that were used longest ago are dropped.
  explicit DiskCache(const std::filesystem::path& root, int64_t max_bytes = kDefaultMaxBytes);

  std::optional<std::string> find(Key key) const;
  void store(Key key, std::string_view content) const;

  /// Calls `compile` only if there is no entry, and then logs `what` under the topic "compile".
  std::string find_or_compile(Key key, std::string_view what,
                              const std::function<std::string()>& compile) const;

 private:
  void trim() const;

  std::filesystem::path folder_;  ///< Empty if there is no cache.
  int64_t max_bytes_;
};

}  // namespace pippin
