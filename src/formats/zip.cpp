#include "formats/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

// The records and their fields are those of PKWARE's APPNOTE.TXT, section 4.3.

namespace pippin {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kEndSize = 22;
constexpr size_t kLocatorSize = 20;

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kEncryptedFlag = 1;
constexpr uint16_t kUtf8Flag = 1 << 11;
constexpr uint16_t kFirstOfJanuary1980 = 0x21;

constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kZip64Extra = 1;
/// In a 32-bit field, says that the value is in a zip64 record.
constexpr uint32_t kElsewhere = UINT32_MAX;

/// Deflate takes at least two bits for a match, which is at most 258 bytes long.
constexpr uint64_t kBestCompression = 1032;

struct Directory {
  uint64_t count = 0;
  uint64_t offset = 0;
};

struct Entry {
  std::string_view name;
  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t crc = 0;
  uint64_t packed_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

uint32_t crc_of(std::string_view bytes, uint32_t so_far = 0) {
  if (bytes.empty()) return so_far;  // zlib takes a null pointer as a request to start again.
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void expect(FieldReader& fields, std::string_view signature) {
  check(fields.take(signature.size()) == signature, "is damaged: a zip record is out of place");
}

Directory find_directory(std::string_view file) {
  const size_t end = file.rfind(kEnd, file.size() - std::min(file.size(), kEndSize));
  check(end != std::string_view::npos, "is cut off: the zip directory at its end is missing");

  if (end >= kLocatorSize && file.substr(end - kLocatorSize).starts_with(kEnd64Locator)) {
    FieldReader fields(file, FieldReader(file, end - kLocatorSize + 8).read<uint64_t>());
    expect(fields, kEnd64);
    fields.take(28);  // The record's size, versions, and fields for split archives.
    const auto count = fields.read<uint64_t>();
    fields.take(8);  // The directory's size.
    return {count, fields.read<uint64_t>()};
  }
  FieldReader fields(file, end + 10);
  const auto count = fields.read<uint16_t>();
  fields.take(4);  // The directory's size.
  return {count, fields.read<uint32_t>()};
}

void apply_zip64_extra(FieldReader extras, Entry& entry) {
  while (extras.rest().size() >= 4) {
    const auto kind = extras.read<uint16_t>();
    FieldReader fields(extras.take(extras.read<uint16_t>()));
    if (kind != kZip64Extra) continue;
    for (uint64_t* value : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (*value == kElsewhere) *value = fields.read<uint64_t>();
    }
  }
}

Entry read_entry(FieldReader& fields) {
  Entry entry;
  expect(fields, kDirectoryEntry);
  fields.take(4);  // Versions.
  entry.flags = fields.read<uint16_t>();
  entry.method = fields.read<uint16_t>();
  fields.take(4);  // Time and date.
  entry.crc = fields.read<uint32_t>();
  entry.packed_size = fields.read<uint32_t>();
  entry.size = fields.read<uint32_t>();
  const auto name_size = fields.read<uint16_t>();
  const auto extra_size = fields.read<uint16_t>();
  const auto comment_size = fields.read<uint16_t>();
  fields.take(8);  // Disk and attributes.
  entry.offset = fields.read<uint32_t>();
  entry.name = fields.take(name_size);
  apply_zip64_extra(FieldReader(fields.take(extra_size)), entry);
  fields.take(comment_size);
  return entry;
}

StoredBytes inflated(std::string_view packed, uint64_t size) {
  check(size / kBestCompression <= packed.size(), "is damaged: {} bytes cannot expand to {}",
        packed.size(), size);
  const Tensor buffer(DType::u8, {static_cast<int64_t>(size)});

  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .next_out = buffer.data<Bytef>()};
  check(inflateInit2(&stream, -MAX_WBITS) == Z_OK, "out of memory");
  int status = Z_OK;
  while (status == Z_OK) {  // zlib counts in 32 bits.
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool complete = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  check(complete, "is damaged: it does not expand to its stated {} bytes", size);
  return {Storage::hold(buffer), chars_of(buffer)};
}

StoredBytes read_content(const StoredBytes& file, const Entry& entry) {
  check((entry.flags & kEncryptedFlag) == 0, "is encrypted");
  check(entry.method == kStored || entry.method == kDeflated,
        "is compressed by method {}, but only deflate is supported", entry.method);

  FieldReader fields(file.chars, entry.offset);
  expect(fields, kLocalHeader);
  fields.take(22);  // What the directory has said already.
  const auto name_size = fields.read<uint16_t>();
  fields.take(name_size + fields.read<uint16_t>());
  StoredBytes content{file.storage, fields.take(entry.packed_size)};
  if (entry.method == kDeflated) content = inflated(content.chars, entry.size);
  check(crc_of(content.chars) == entry.crc, "is damaged: its checksum is wrong");
  return content;
}

}  // namespace

bool is_zip(std::string_view file) {
  return file.starts_with(kLocalHeader) || file.starts_with(kEnd) || file.starts_with(kEnd64);
}

std::vector<ZipMember> read_zip(const StoredBytes& file) {
  const Directory directory = find_directory(file.chars);
  FieldReader fields(file.chars, directory.offset);
  // Members that shared their bytes could expand to any multiple of the file's size.
  uint64_t unclaimed = file.chars.size();
  std::vector<ZipMember> members;
  for (uint64_t i = 0; i < directory.count; ++i) {
    const Entry entry = read_entry(fields);
    check(entry.packed_size <= unclaimed, "is damaged: its members are larger than itself");
    unclaimed -= entry.packed_size;
    members.push_back(
        {std::string(entry.name), within(entry.name, [&] { return read_content(file, entry); })});
  }
  return members;
}

void ZipWriter::add(std::string_view name, std::initializer_list<std::string_view> pieces) {
  check(name.size() <= UINT16_MAX, "a name of {} bytes is too long for a zip file", name.size());
  uint64_t size = 0;
  uint32_t crc = 0;
  for (const std::string_view piece : pieces) {
    size += piece.size();
    crc = crc_of(piece, crc);
  }
  const std::string description =
      packed(kZip64Version, kUtf8Flag, kStored, /*time*/ uint16_t{0}, kFirstOfJanuary1980, crc,
             kElsewhere, kElsewhere, static_cast<uint16_t>(name.size()));
  const std::string local_extra = packed(kZip64Extra, uint16_t{16}, size, size);
  const std::string extra = packed(kZip64Extra, uint16_t{24}, size, size, written_);

  directory_.append(kDirectoryEntry).append(packed(kZip64Version)).append(description);
  directory_.append(packed(static_cast<uint16_t>(extra.size()), /*comment size*/ uint16_t{0},
                           /*disk and attributes*/ uint64_t{0}, /*offset*/ kElsewhere));
  directory_.append(name).append(extra);
  ++member_count_;

  write(kLocalHeader);
  write(description + packed(static_cast<uint16_t>(local_extra.size())));
  write(name);
  write(local_extra);
  for (const std::string_view piece : pieces) write(piece);
}

void ZipWriter::commit() {
  const uint64_t start = written_;
  write(directory_);
  const uint64_t end = written_;
  write(kEnd64);
  write(packed(/*size of the rest*/ uint64_t{44}, kZip64Version, kZip64Version,
               /*disks*/ uint64_t{0}, member_count_, member_count_, end - start, start));
  write(kEnd64Locator);
  write(packed(/*disk*/ uint32_t{0}, end, /*disk count*/ uint32_t{1}));
  write(kEnd);
  write(packed(/*disks*/ uint32_t{0}, /*counts*/ kElsewhere, /*size*/ kElsewhere,
               /*offset*/ kElsewhere, /*comment size*/ uint16_t{0}));
  file_.commit();
}

void ZipWriter::write(std::string_view bytes) {
  file_.write(bytes);
  written_ += bytes.size();
}

}  // namespace pippin
