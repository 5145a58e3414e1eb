#include "base/sha256.h"

#include <gtest/gtest.h>

namespace pippin {
namespace {

TEST(Sha256, AgreesWithHashlibOnEitherSideOfEachPadding) {
  // hashlib.sha256(bytes(i * 7 % 256 for i in range(size))).hexdigest()
  const std::pair<int, std::string_view> answers[] = {
      {0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
      {1, "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"},
      {55, "576a1bf8d4478657e6dc4af9398544765c2a92cde28478b019235cfed315fc09"},
      {56, "9b20501dfd1d99161c257950f3444f3e49230c351c5c8e0943ef369f85f5205d"},
      {63, "30b345906b493f06f69444b6521113511c242f30e29840462950035043682f1e"},
      {64, "d8bc63b4fc1156e5e7d95a418b9bf54cd3174bedbc2db40f74895349b229b3c0"},
      {65, "1ee23b0fbcaecc1aff4a9e8f1645f35ab2c8e13609cd73b68df8b5e3f63ce073"},
      {119, "7a6589821178918ca8d9edaba5abfc1e9b2669564f4469b66885379c1530b2c8"},
      {120, "655250427d56b1b0eeb8497d21428704273458a01772d6881b65c0abac0f8a98"},
      {100000, "931030b89f42c06dcdda12a43dfcd601d745d11bbb5fcd1a00fea442e8405157"},
  };
  for (const auto& [size, digest] : answers) {
    std::string bytes;
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(i * 7);
    EXPECT_EQ(sha256(bytes), digest) << size << " bytes";
  }
}

}  // namespace
}  // namespace pippin
