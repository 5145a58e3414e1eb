#include "import/protobuf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "import/limits.h"

namespace pippin::importer {
namespace {

using Wire = protozero::pbf_wire_type;

struct Field {
  uint32_t number;
  Wire wire;
  int64_t bits = 0;
  std::string_view bytes{};

  void expect(Wire expected) const {
    if (wire != expected) fail_damaged(text("field {} of a message has the wrong type", number));
  }
};

/// protozero only asserts that a getter suits the field, so the wire type picks the getter.
int64_t read_number(protozero::pbf_reader& reader) {
  switch (reader.wire_type()) {
    case Wire::fixed32: return reader.get_fixed32();
    case Wire::fixed64: return reader.get_sfixed64();
    default: return reader.get_int64();
  }
}

template <class Visitor>
void walk(std::string_view message, const Visitor& visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    Field field{reader.tag(), reader.wire_type()};
    if (field.wire == Wire::length_delimited) {
      const protozero::data_view view = reader.get_view();
      field.bytes = {view.data(), view.size()};
    } else {
      field.bits = read_number(reader);
    }
    visit(field);
  }
}

template <class Visitor>
void for_each(std::string_view message, const Visitor& visit) {
  try {
    walk(message, visit);
  } catch (const protozero::end_of_buffer_exception&) {
    fail_damaged("a field runs past the end of its message");
  } catch (const protozero::exception&) {
    fail_damaged("a message is not valid protobuf");
  }
}

template <class Visitor>
void for_each(std::string_view message, uint32_t number, const Visitor& visit) {
  for_each(message, [&](const Field& field) {
    if (field.number == number) visit(field);
  });
}

Field last(std::string_view message, uint32_t number, Wire wire) {
  Field found{number, wire};
  for_each(message, number, [&](const Field& field) { found = field; });
  found.expect(wire);
  return found;
}

void unpack(std::string_view bytes, Wire wire, std::vector<int64_t>& numbers) {
  const char* next = bytes.data();
  const char* end = next + bytes.size();
  if (wire == Wire::varint) {
    while (next != end) {
      numbers.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
    return;
  }
  const size_t width = wire == Wire::fixed32 ? 4 : 8;
  if (bytes.size() % width != 0) fail_damaged("a list of numbers ends within a number");
  for (; next != end; next += width) std::memcpy(&numbers.emplace_back(), next, width);
}

bool is_utf8(std::string_view bytes) {
  constexpr std::array<uint32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < bytes.size();) {
    const auto lead = static_cast<uint8_t>(bytes[at++]);
    const size_t length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4 || length - 1 > bytes.size() - at) return false;
    uint32_t code = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; ++i) {
      const auto next = static_cast<uint8_t>(bytes[at++]);
      if (std::countl_one(next) != 1) return false;
      code = code << 6 | (next & 0x3FU);
    }
    const bool is_surrogate = code >= 0xD800 && code < 0xE000;
    if (code < kLeastOfLength[length] || code > 0x10FFFF || is_surrogate) return false;
  }
  return true;
}

std::string_view as_string(std::string_view bytes) {
  if (!is_utf8(bytes)) fail_damaged("a string is not valid UTF-8");
  return bytes;
}

}  // namespace

void fail_damaged(std::string_view problem) {
  throw Error(text("the file is damaged: {}", problem), "download or export the model again");
}

Message Message::whole_file(std::string_view bytes) {
  // Both formats begin with their version, an integer in field 1.
  const bool begins_well = bytes.starts_with('\x08');
  try {
    walk(bytes, [](const Field&) {});
    return Message(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    if (begins_well) {
      throw Error(text("the file is cut off: it ends within a field, after {} bytes", bytes.size()),
                  "a download or a copy may have been interrupted; get the file again");
    }
  } catch (const protozero::exception&) {
    if (begins_well) fail_damaged("it is not valid protobuf");
  }
  throw Error("the file is neither an ONNX nor a Core ML model",
              "give an .onnx file or an .mlpackage folder");
}

bool Message::has(uint32_t field) const {
  bool found = false;
  for_each(bytes_, field, [&](const Field&) { found = true; });
  return found;
}

uint32_t Message::highest_field() const {
  uint32_t highest = 0;
  for_each(bytes_, [&](const Field& field) { highest = std::max(highest, field.number); });
  return highest;
}

int64_t Message::integer(uint32_t field) const { return last(bytes_, field, Wire::varint).bits; }

double Message::real(uint32_t field) const {
  const std::vector<int64_t> bits = numbers(field, Encoding::fixed64);
  return bits.empty() ? 0 : std::bit_cast<double>(bits.back());
}

std::string_view Message::bytes(uint32_t field) const {
  return last(bytes_, field, Wire::length_delimited).bytes;
}

std::string_view Message::string(uint32_t field) const { return as_string(bytes(field)); }

std::vector<std::string_view> Message::pieces(uint32_t field) const {
  size_t count = 0;
  for_each(bytes_, field, [&](const Field& piece) {
    piece.expect(Wire::length_delimited);
    check_limit(++count, kMaxListLength, "entries in one list");
  });
  std::vector<std::string_view> pieces;
  if (count == 0) return pieces;
  pieces.reserve(count);
  for_each(bytes_, field, [&](const Field& piece) { pieces.push_back(piece.bytes); });
  return pieces;
}

std::vector<std::string_view> Message::strings(uint32_t field) const {
  std::vector<std::string_view> strings = pieces(field);
  for (std::string_view& piece : strings) piece = as_string(piece);
  return strings;
}

std::vector<Message> Message::messages(uint32_t field) const {
  const std::vector<std::string_view> found = pieces(field);
  return {found.begin(), found.end()};
}

std::vector<int64_t> Message::numbers(uint32_t field, Encoding encoding) const {
  constexpr std::array kWires = {Wire::varint, Wire::fixed32, Wire::fixed64};
  const Wire wire = kWires[static_cast<size_t>(encoding)];
  std::vector<int64_t> numbers;
  for_each(bytes_, field, [&](const Field& piece) {
    if (piece.wire == Wire::length_delimited) {
      unpack(piece.bytes, wire, numbers);
    } else {
      piece.expect(wire);
      numbers.push_back(piece.bits);
    }
  });
  return numbers;
}

std::optional<std::string_view> Message::packed(uint32_t field) const {
  int64_t count = 0;
  std::optional<std::string_view> bytes;
  for_each(bytes_, field, [&](const Field& piece) {
    ++count;
    if (piece.wire == Wire::length_delimited) bytes = piece.bytes;
  });
  return count == 1 ? bytes : std::nullopt;
}

}  // namespace pippin::importer
