#include "formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/output_file.h"
#include "formats/zip.h"

namespace pippin {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr int64_t kDataAlignment = 64;

/// In the order of `DType`.
constexpr std::array<std::string_view, 13> kTypeCodes = {"b1", "i1", "u1", "i2", "u2", "i4", "u4",
                                                         "i8", "u8", "f2", "V2", "f4", "f8"};

struct Header {
  DType dtype = DType::f32;
  bool big_endian = false;
  bool fortran_order = false;
  Extents shape;
};

/// Reads a Python literal such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view literal) : rest_(literal) {}

  Header parse() {
    std::optional<std::string_view> type;
    std::optional<bool> fortran_order;
    std::optional<Extents> shape;
    items("{", "}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        check(!accept("["), "holds records, but only arrays of numbers are supported");
        type = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape.emplace();
        items("(", ")", [&] { shape->push_back(size()); });
      } else {
        damaged("'descr', 'fortran_order' or 'shape'");
      }
    });
    if (!type || !fortran_order || !shape) damaged("'descr', 'fortran_order' and 'shape'");
    return {dtype_of(*type), type->starts_with('>'), *fortran_order, *shape};
  }

 private:
  static DType dtype_of(std::string_view type) {
    const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* found = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
    if (found == kTypeCodes.end()) {
      throw Error(text("has the element type \"{}\", which is not supported", type),
                  "save an array of booleans, integers or real floats");
    }
    return static_cast<DType>(found - kTypeCodes.begin());
  }

  [[noreturn]] static void damaged(std::string_view expected) {
    fail("is damaged: expected {} in its header", expected);
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged(text("\"{}\"", token));
  }

  template <class Item>
  void items(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (accept(close)) return;
      expect(",");
    }
  }

  std::string_view quoted() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!accept(quote)) continue;
      const std::string_view content = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(content.size());
      expect(quote);
      return content;
    }
    damaged("a string");
  }

  bool boolean() {
    if (accept("True")) return true;
    if (accept("False")) return false;
    damaged("True or False");
  }

  int64_t size() {
    skip_space();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) damaged("a size");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2's long integers.
    return value;
  }

  std::string_view rest_;
};

Tensor byte_swapped(const Tensor& tensor) {
  Tensor swapped = Tensor::copy_of(tensor);
  const int64_t width = size_of(tensor.dtype());
  char* const end = swapped.data<char>() + swapped.byte_count();
  for (char* at = swapped.data<char>(); at != end; at += width) std::reverse(at, at + width);
  return swapped;
}

Tensor from_fortran_order(const Tensor& tensor) {
  Axes order = all_axes(tensor.shape().size());
  std::reverse(order.begin(), order.end());
  return Tensor::copy_of(
      {tensor.data(), tensor.dtype(), tensor.shape(), dense_strides(tensor.shape(), order)});
}

/// What a file manager adds when it zips some files.
bool is_incidental(std::string_view member) {
  return member.ends_with('/') || member.starts_with("__MACOSX/") || member.ends_with(".DS_Store");
}

/// All that comes before the elements, in version 1.0.
std::string preamble_of(const Tensor& tensor) {
  std::string literal = text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                             kTypeCodes[static_cast<size_t>(tensor.dtype())],
                             joined(tensor.shape()), tensor.shape().size() == 1 ? "," : "");
  constexpr int64_t kFixedPart = std::ssize(kMagic) + 4;
  literal.resize(round_up(kFixedPart + std::ssize(literal) + 1, kDataAlignment) - kFixedPart, ' ');
  literal.back() = '\n';
  const std::string fields = packed<uint8_t, uint8_t>(1, 0, static_cast<uint16_t>(literal.size()));
  return std::string(kMagic) + fields + literal;
}

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(kMagic); }

Tensor read_npy(const StoredBytes& file) {
  check(is_npy(file.chars), "is not a .npy file");
  FieldReader fields(file.chars, kMagic.size());
  const int major = fields.read<uint8_t>();
  const int minor = fields.read<uint8_t>();
  check(major >= 1 && major <= 3, "is a .npy file of version {}.{}, but only 1 to 3 are known",
        major, minor);
  const uint32_t header_size = major == 1 ? fields.read<uint16_t>() : fields.read<uint32_t>();
  const Header header = HeaderParser(fields.take(header_size)).parse();

  Tensor tensor = tensor_in({file.storage, fields.rest()}, header.dtype, header.shape);
  if (header.big_endian) tensor = byte_swapped(tensor);
  return header.fortran_order ? from_fortran_order(tensor) : tensor;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  OutputFile file(path);
  file.write(preamble_of(tensor));
  file.write(chars_of(tensor));
  file.commit();
}

std::vector<NamedTensor> read_npz_for(const StoredBytes& file, std::string_view only) {
  const std::vector<ZipMember> members = read_zip(file);
  const auto chosen = std::ranges::find(members, text("{}{}", only, kSuffix), &ZipMember::name);
  std::vector<NamedTensor> tensors;
  for (const ZipMember& member : members) {
    if (is_incidental(member.name) || (chosen != members.end() && &member != &*chosen)) continue;
    if (member.name.ends_with("/data.pkl")) {
      throw Error("is a file of torch.save, which is not supported",
                  "save the tensors with safetensors.torch.save_file, or with numpy.save");
    }
    std::string name = member.name;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    tensors.push_back({name, within(member.name, [&] { return read_npy(member.content); })});
  }
  return tensors;
}

void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  ZipWriter zip(path);
  for (const auto& [name, tensor] : tensors) {
    zip.add(name + std::string(kSuffix), {preamble_of(tensor), chars_of(tensor)});
  }
  zip.commit();
}

}  // namespace pippin
