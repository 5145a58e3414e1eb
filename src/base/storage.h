#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "pippin/tensor.h"

namespace pippin {

/// Read-only bytes that a model's constants point into: a mapped file, or a block in memory.
class Storage {
 public:
  /// Equal identities mean equal bytes. For a file: its device, inode, size and time of change.
  using Identity = std::array<int64_t, 4>;

  /// Maps a regular file. An error says what is wrong with it, and leaves naming it to the caller.
  static std::shared_ptr<const Storage> map(const std::filesystem::path& path);
  static std::shared_ptr<const Storage> copy(std::span<const std::byte> bytes);
  /// Shares the elements of `tensor`, which must not change afterwards.
  static std::shared_ptr<const Storage> hold(const Tensor& tensor);

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view chars() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }
  const Identity& identity() const { return identity_; }

  /// Lets the system take back the pages of a file that hold `part`. They stay readable.
  void release(std::span<const std::byte> part) const;

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> bytes_;
  Identity identity_{};
  bool mapped_ = false;
};

}  // namespace pippin
