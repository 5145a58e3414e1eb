// What NumPy and the other libraries make of these formats is tested from Python. This is what
// happens to files that none of them would write.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "formats/npy.h"
#include "formats/safetensors.h"

namespace pippin {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

StoredBytes stored(std::string_view content) {
  const auto storage = Storage::copy(std::as_bytes(std::span(content)));
  return {storage, storage->chars()};
}

std::string npy(std::string_view header, std::string_view data) {
  return "\x93NUMPY" + packed<uint8_t, uint8_t, uint16_t>(1, 0, header.size()) +
         std::string(header) + std::string(data);
}

std::string npy_of_shape(std::string_view shape) {
  return npy(text("{{'descr': '<i2', 'fortran_order': False, 'shape': {}}}", shape),
             packed<int16_t, int16_t>(1, 2));
}

std::string safetensors(std::string_view header) {
  return packed(uint64_t{header.size()}) + std::string(header) + packed<int16_t, int16_t>(1, 2);
}

std::string safetensors_of(std::string_view shape, std::string_view offsets) {
  return safetensors(
      text(R"({{"x": {{"dtype": "I16", "shape": {}, "data_offsets": {}}}}})", shape, offsets));
}

std::string npz() {
  const std::filesystem::path path = testing::TempDir() + text("pippin-{}.npz", getpid());
  const NamedTensor tensor{"x", tensor_of<int>(DType::i16, {2}, {1, 2})};
  write_npz(path, {&tensor, 1});
  const std::string content(Storage::map(path)->chars());
  std::filesystem::remove(path);
  return content;
}

using Reader = std::vector<NamedTensor> (*)(const StoredBytes&);

std::vector<NamedTensor> read_one_npy(const StoredBytes& file) { return {{"x", read_npy(file)}}; }

void expect_refusal(Reader read, std::string_view content, const std::string& message) {
  EXPECT_THAT([&] { read(stored(content)); }, ThrowsMessage<Error>(HasSubstr(message)));
}

std::vector<std::pair<Reader, std::string>> sound_files() {
  return {{read_one_npy, npy_of_shape("(2,)")},
          {read_npz, npz()},
          {read_safetensors, safetensors_of("[2]", "[0, 4]")}};
}

TEST(DamagedFiles, AreRefusedWhereverTheyAreCut) {
  for (const auto& [read, content] : sound_files()) {
    EXPECT_THAT(elements_of<int>(read(stored(content)).at(0).tensor), ElementsAre(1, 2));
    for (size_t size = 0; size < content.size(); ++size) {
      EXPECT_THROW(read(stored(content.substr(0, size))), Error) << size;
    }
  }
}

TEST(DamagedFiles, NeverGiveMoreThanTheyHoldWhicheverByteChanges) {
  for (const auto& [read, content] : sound_files()) {
    for (size_t at = 0; at < content.size(); ++at) {
      for (const char byte : {'\0', '\x08', '9', '\x7f', '\xff'}) {
        std::string changed = content;
        changed[at] = byte;
        try {
          for (const NamedTensor& found : read(stored(changed))) {
            EXPECT_EQ(found.tensor.byte_count(), 4) << at;
          }
        } catch (const Error& error) {
          EXPECT_THAT(error.message(), testing::Not(HasSubstr("out of memory"))) << at;
        }
      }
    }
  }
}

TEST(Npy, RefusesAShapeThatItsDataDoesNotHave) {
  expect_refusal(read_one_npy, npy_of_shape("(1000000000,)"), "is cut off");
  expect_refusal(read_one_npy, npy_of_shape("(1,)"), "is damaged");
  expect_refusal(read_one_npy, npy_of_shape("(-1, -2)"), "negative");
  expect_refusal(read_one_npy, npy_of_shape("(4294967296, 4294967296)"), "more than");
  expect_refusal(read_one_npy, npy_of_shape("(99999999999999999999,)"), "expected a size");
}

TEST(Npy, ReadsOtherWritersHeaders) {
  const std::string content = npy(R"({"shape":(1L,2L),"fortran_order":True,"descr":"=i2",})",
                                  packed<int16_t, int16_t>(1, 2));
  const Tensor tensor = read_npy(stored(content));
  EXPECT_EQ(tensor.shape(), (Extents{1, 2}));
  EXPECT_THAT(elements_of<int>(tensor), ElementsAre(1, 2));
}

TEST(Npz, NoticesAChangedElement) {
  std::string content = npz();
  ++content[content.find("PK\1\2") - 1];
  expect_refusal(read_npz, content, "x.npy: is damaged: its checksum is wrong");
}

TEST(Npz, RefusesAnImpossibleExpansionBeforeAllocating) {
  std::string content = npz();
  const size_t entry = content.find("PK\1\2");
  content[entry + 10] = 8;                                    // Deflated,
  content.replace(entry + 55, 8, packed(uint64_t{1} << 33));  // to 8 GB.
  expect_refusal(read_npz, content, "cannot expand to 8589934592");
}

TEST(Safetensors, RefusesOffsetsAndShapesThatDoNotFit) {
  expect_refusal(read_safetensors, safetensors_of("[2]", "[4, 0]"), "its offsets are [4, 0]");
  expect_refusal(read_safetensors, safetensors_of("[2]", "[2, 6]"), "cut off");
  expect_refusal(read_safetensors, safetensors_of("[1]", "[0, 4]"), "takes 2 bytes");
  expect_refusal(read_safetensors, safetensors_of("[-2]", "[0, 4]"), "not a list of sizes");
}

TEST(Safetensors, SurvivesDeepNesting) {
  const std::string nest = std::string(200'000, '[') + std::string(200'000, ']');
  expect_refusal(read_safetensors, safetensors_of(nest, "[0, 4]"), "not a list of sizes");
}

}  // namespace
}  // namespace pippin
