#include "base/sha256.h"

#include <array>
#include <bit>
#include <cstdint>

#include "base/error.h"

namespace pippin {
namespace {

constexpr size_t kBlockBytes = 64;

using HashState = std::array<uint32_t, 8>;

/// The standard's constants: 32 bits of the fraction of the square or cube root of each prime.
template <size_t Count>
constexpr std::array<uint32_t, Count> roots_of_primes(int degree) {
  std::array<uint32_t, Count> fractions{};
  size_t found = 0;
  for (uint64_t number = 2; found < Count; ++number) {
    uint64_t factor = 2;
    while (number % factor != 0) ++factor;
    if (factor < number) continue;

    uint64_t root = 0;  // In fixed point.
    for (uint64_t bit = uint64_t{1} << 35; bit > 0; bit >>= 1) {
      __uint128_t power = 1;
      for (int i = 0; i < degree; ++i) power *= root | bit;
      if (power <= __uint128_t{number} << (32 * degree)) root |= bit;
    }
    fractions[found++] = static_cast<uint32_t>(root);
  }
  return fractions;
}

constexpr HashState kInitialState = roots_of_primes<8>(2);
constexpr std::array kRoundConstants = roots_of_primes<64>(3);

void absorb(HashState& state, std::string_view block) {
  using std::rotr;
  std::array<uint32_t, 64> w{};
  for (size_t i = 0; i < kBlockBytes; ++i)
    w[i / 4] = w[i / 4] << 8 | static_cast<uint8_t>(block[i]);
  for (size_t t = 16; t < w.size(); ++t) {
    const uint32_t x = w[t - 15], y = w[t - 2];
    w[t] = w[t - 16] + (rotr(x, 7) ^ rotr(x, 18) ^ (x >> 3)) + w[t - 7] +
           (rotr(y, 17) ^ rotr(y, 19) ^ (y >> 10));
  }
  HashState next = state;
  for (size_t t = 0; t < w.size(); ++t) {
    const auto [a, b, c, d, e, f, g, h] = next;
    const uint32_t choice = (e & f) ^ (~e & g);
    const uint32_t majority = (a & b) ^ (a & c) ^ (b & c);
    const uint32_t t1 =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + choice + kRoundConstants[t] + w[t];
    const uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + majority;
    next = {t1 + t2, a, b, c, d + t1, e, f, g};
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] += next[i];
}

/// Returns what is left of `bytes` after its whole blocks.
std::string_view absorb_all(HashState& state, std::string_view bytes) {
  for (; bytes.size() >= kBlockBytes; bytes.remove_prefix(kBlockBytes)) absorb(state, bytes);
  return bytes;
}

}  // namespace

std::string sha256(std::string_view bytes) {
  HashState state = kInitialState;
  std::string tail(absorb_all(state, bytes));
  tail += '\x80';
  while ((tail.size() + 8) % kBlockBytes != 0) tail += '\0';
  const uint64_t bits = uint64_t{bytes.size()} * 8;
  for (int shift = 56; shift >= 0; shift -= 8) tail += static_cast<char>(bits >> shift);
  absorb_all(state, tail);

  std::string digits;
  for (const uint32_t word : state) digits += text("{:08x}", word);
  return digits;
}

}  // namespace pippin
