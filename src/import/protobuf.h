#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace pippin::importer {

/// A serialised protobuf message, read in place. Each query walks the message's own fields and
/// steps over what is nested in them, so nothing recurses and nothing is copied. Whatever is
/// malformed, a field of the wrong wire type included, throws an error that calls the file damaged.
///
/// As in protobuf, an absent field reads as zero or empty, and of several the last counts.
class Message {
 public:
  /// How the elements of a repeated number field are stored.
  enum class Encoding : uint8_t { varint, fixed32, fixed64 };

  Message() = default;
  explicit Message(std::string_view bytes) : bytes_(bytes) {}
  /// The message that fills a file. Tells a file that was cut off from one that is no message.
  static Message whole_file(std::string_view bytes);

  bool has(uint32_t field) const;
  /// The largest field number that occurs, or 0.
  uint32_t highest_field() const;

  int64_t integer(uint32_t field) const;
  /// A double.
  double real(uint32_t field) const;
  std::string_view bytes(uint32_t field) const;
  /// Checked to be UTF-8, so that it can be quoted in an error and handed to Python.
  std::string_view string(uint32_t field) const;
  Message message(uint32_t field) const { return Message(bytes(field)); }

  std::vector<std::string_view> strings(uint32_t field) const;
  std::vector<Message> messages(uint32_t field) const;
  /// The bits of each element, whether the field is packed or not.
  std::vector<int64_t> numbers(uint32_t field, Encoding encoding = Encoding::varint) const;
  /// The bytes of a repeated number field, if it is packed in one piece.
  std::optional<std::string_view> packed(uint32_t field) const;

 private:
  std::vector<std::string_view> pieces(uint32_t field) const;

  std::string_view bytes_;
};

/// Reports that a file breaks the rules of its format.
[[noreturn]] void fail_damaged(std::string_view problem);

}  // namespace pippin::importer
