// The kernels that make a tensor out of little or nothing.

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

constexpr std::string_view kIota = R"(
  typedef i64 Index;
  if (ITEM < p.count) AT(i64, p.y)[ITEM] = ITEM;
)";

// Philox, as in `ops/random.cpp`. One counter gives eight numbers.
constexpr std::string_view kUniform = R"(
  typedef i64 Index;
  if (ITEM * 8 >= p.count) return;
  const u64 first = 0xD2E7470EE14C6C93ul, second = 0xCA5A826395121157ul;
  u64 x[4] = {(u64)ITEM + 1, 0, 0, 0}, key = *AT(u64, p.key), upper_key = 0;
  for (int turn = 0; turn < 10; ++turn) {
    const u64 a = x[0], b = x[2];
    x[0] = mul_hi(b, second) ^ x[1] ^ key;
    x[1] = b * second;
    x[2] = mul_hi(a, first) ^ x[3] ^ upper_key;
    x[3] = a * first;
    key += 0x9E3779B97F4A7C15ul;
    upper_key += 0xBB67AE8584CAA73Bul;
  }
  EACH(i, 8) if (ITEM * 8 + i < p.count) {
    AT(f32, p.y)[ITEM * 8 + i] = (f32)((u32)(x[i / 2] >> i % 2 * 32) >> 8) / 16777216;
  }
)";

}  // namespace

Bind lower_iota(const Fusion& fusion, Unit& unit) {
  const Entry entry = unit.add("iota", "y, count", std::string(kIota));
  return [node = fusion.alone, entry](ScriptWriter& writer) {
    const Place y = writer.binder.write_dense(node);
    writer.launch(entry, y.shape()[0], Words() << y << y.shape()[0]);
  };
}

Bind lower_uniform(const Fusion& fusion, Unit& unit) {
  const Entry entry = unit.add("uniform", "key, y, count", std::string(kUniform));
  return [node = fusion.alone, entry](ScriptWriter& writer) {
    const Place key = writer.binder.read(node.operand(0));
    const Place y = writer.binder.write_dense(node);
    const int64_t count = element_count(y.shape());
    writer.launch(entry, ceil_div(count, 8), Words() << key << y << count);
  };
}

}  // namespace pippin::gpu
