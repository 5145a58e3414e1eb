#include "ops/block_types.h"

#include <algorithm>
#include <cmath>

#include "base/fork.h"

namespace pippin::ggml {
namespace {

using enum Field::Reading;

Plane plane(int width, int count, const auto& position_of) {
  Plane result{width, {}};
  for (int i = 0; i < count; ++i) result.positions.push_back(position_of(i));
  return result;
}

/// ggml's usual packing, from byte `at`: `run` numbers take the lowest bits of `run` bytes, the
/// next `run` take the bits above those, and so on until these bytes are full.
Plane packed(int at, int width, int count, int run = 1) {
  const int per_byte = 8 / width;
  return plane(width, count, [&](int i) {
    return 8 * (at + i / (run * per_byte) * run + i % run) + i / run % per_byte * width;
  });
}

Field f16_at(int at) { return {half, {packed(at, 8, 1), packed(at + 1, 8, 1)}}; }

/// Q2_K's first 16 bytes each hold a scale, and a minimum above it.
Plane q2_k_nibbles(int shift) {
  return plane(4, 16, [&](int i) { return 8 * i + shift; });
}

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits, in three words from byte 4. The
/// first four of a kind are the low bits of a word. The rest take the top bits of that word, and a
/// nibble of the third.
Field six_bits(Field::Reading reading, int word) {
  const auto own = [&](int i) { return 8 * (4 + 4 * word + i % 4); };
  return {reading,
          {plane(4, 8, [&](int i) { return i < 4 ? own(i) : 8 * (8 + i) + 4 * word; }),
           plane(2, 8, [&](int i) { return own(i) + (i < 4 ? 4 : 6); })}};
}

Field iq4_codes(Plane nibbles) {
  return {listed,
          {std::move(nibbles)},
          {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
}

/// E2M1 floats, doubled to be integers. Their scales are halved to make up for it.
Field fp4_codes(Plane nibbles) {
  return {listed, {std::move(nibbles)}, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};
}

Field fp4_scales(int count, float (*value_of)(int byte)) {
  Field field{listed, {packed(0, 8, count)}};
  for (int byte = 0; byte < 256; ++byte) field.levels.push_back(value_of(byte));
  return field;
}

float half_of_e8m0(int byte) { return std::ldexp(1.0F, byte - 128); }

/// ggml ignores the sign, and reads the positive NaN as zero.
float half_of_e4m3(int byte) {
  const int exponent = byte >> 3 & 15;
  const int significand = (byte & 7) + (exponent > 0 ? 8 : 0);
  return byte == 0x7f ? 0 : std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11);
}

ElementType blocks(std::string_view name, int64_t bytes, BlockLayout layout) {
  const int64_t size = layout.codes.size();
  return {name, DType::u8, size, bytes, std::move(layout)};
}

ElementType opaque(std::string_view name, int64_t bytes, int64_t size = 256) {
  return {name, DType::u8, size, bytes};
}

std::vector<ElementType> make_types() {
  const Field d = f16_at(0);
  const Field m = f16_at(2);
  const std::vector<Field> k_scale = {d, six_bits(natural, 0)};
  const std::vector<Field> k_minimum = {m, six_bits(negated, 1)};
  return {
      {"f32", DType::f32},
      {"f16", DType::f16},
      {"bf16", DType::bf16},
      {"f64", DType::f64},
      {"i8", DType::i8},
      {"i16", DType::i16},
      {"i32", DType::i32},
      {"i64", DType::i64},
      blocks("q1_0", 18, {{listed, {packed(2, 1, 128)}, {-1, 1}}, {d}}),
      blocks("q2_0", 18, {{listed, {packed(2, 2, 64)}, {-1, 0, 1, 2}}, {d}}),
      blocks("q4_0", 18, {{centred, {packed(2, 4, 32, 16)}}, {d}}),
      blocks("q4_1", 20, {{natural, {packed(4, 4, 32, 16)}}, {d}, {m}}),
      blocks("q5_0", 22, {{centred, {packed(6, 4, 32, 16), packed(2, 1, 32)}}, {d}}),
      blocks("q5_1", 24, {{natural, {packed(8, 4, 32, 16), packed(4, 1, 32)}}, {d}, {m}}),
      blocks("q8_0", 34, {{twos_complement, {packed(2, 8, 32)}}, {d}}),
      blocks("q2_K", 84,
             {{natural, {packed(16, 2, 256, 32)}},
              {f16_at(80), {natural, {q2_k_nibbles(0)}}},
              {f16_at(82), {negated, {q2_k_nibbles(4)}}}}),
      blocks("q3_K", 110,
             {{centred, {packed(32, 2, 256, 32), packed(0, 1, 256, 32)}},
              {f16_at(108), {centred, {packed(96, 4, 16, 8), packed(104, 2, 16, 4)}}}}),
      blocks("q4_K", 144, {{natural, {packed(16, 4, 256, 32)}}, k_scale, k_minimum}),
      blocks("q5_K", 176,
             {{natural, {packed(48, 4, 256, 32), packed(16, 1, 256, 32)}}, k_scale, k_minimum}),
      blocks("q6_K", 210,
             {{centred, {packed(0, 4, 256, 64), packed(128, 2, 256, 32)}},
              {f16_at(208), {twos_complement, {packed(192, 8, 16)}}}}),
      blocks("iq4_nl", 18, {iq4_codes(packed(2, 4, 32, 16)), {d}}),
      blocks(
          "iq4_xs", 136,
          {iq4_codes(packed(8, 4, 256, 16)), {d, {centred, {packed(4, 4, 8), packed(2, 2, 8)}}}}),
      blocks("mxfp4", 17, {fp4_codes(packed(1, 4, 32, 16)), {fp4_scales(1, half_of_e8m0)}}),
      blocks("nvfp4", 36, {fp4_codes(packed(4, 4, 64, 8)), {fp4_scales(4, half_of_e4m3)}}),
      opaque("q8_1", 36, 32),
      opaque("q8_K", 292),
      opaque("iq1_s", 50),
      opaque("iq1_m", 56),
      opaque("iq2_xxs", 66),
      opaque("iq2_xs", 74),
      opaque("iq2_s", 82),
      opaque("iq3_xxs", 98),
      opaque("iq3_s", 110),
      opaque("tq1_0", 54),
      opaque("tq2_0", 66),
  };
}

float product_at(const std::vector<Field>& factors, const uint8_t* block, int64_t group) {
  float product = 1;
  for (const Field& field : factors)
    product *= field.value_at(block, field.size() == 1 ? 0 : group);
  return product;
}

}  // namespace

int Field::bits() const {
  int total = 0;
  for (const Plane& part : planes) total += part.width;
  return total;
}

uint32_t Field::bits_at(const uint8_t* block, int64_t index) const {
  uint32_t number = 0;
  int filled = 0;
  for (const auto& [width, positions] : planes) {
    const int position = positions[index];
    number |= (block[position >> 3] >> (position & 7) & ((1U << width) - 1)) << filled;
    filled += width;
  }
  return number;
}

float Field::value_at(const uint8_t* block, int64_t index) const {
  const auto number = static_cast<int>(bits_at(block, index));
  const int middle = 1 << (bits() - 1);
  switch (reading) {
    case natural: return static_cast<float>(number);
    case negated: return -static_cast<float>(number);
    case centred: return static_cast<float>(number - middle);
    case twos_complement: return static_cast<float>((number ^ middle) - middle);
    case half: return static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(number)));
    case listed: break;
  }
  return levels[number];
}

float BlockLayout::scale_at(const uint8_t* block, int64_t group) const {
  return product_at(scale, block, group);
}

float BlockLayout::minimum_at(const uint8_t* block, int64_t group) const {
  return minimum.empty() ? 0 : product_at(minimum, block, group);
}

float BlockLayout::element_at(const uint8_t* block, int64_t index) const {
  const int64_t group = index * groups() / codes.size();
  return codes.value_at(block, index) * scale_at(block, group) + minimum_at(block, group);
}

const ElementType& ElementType::named(std::string_view name) {
  const auto found = std::ranges::find(all_types(), name, &ElementType::name);
  check(found != all_types().end(), "there is no type \"{}\"", name);
  return *found;
}

const BlockLayout& ElementType::layout() const {
  check(known_layout.has_value(), "no decoding of {}", name);
  return *known_layout;
}

std::span<const ElementType> all_types() {
  return once([] { return make_types(); });
}

}  // namespace pippin::ggml
