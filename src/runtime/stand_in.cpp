#include "runtime/stand_in.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ops/dequantize.h"

namespace pippin {
namespace {

/// For each element in row-major order, whether it is other than zero.
using Pattern = std::vector<uint8_t>;

/// No kernel gains from a smaller share of zeros than one in this many.
constexpr int64_t kFewZeros = 4;

Extents ones(size_t rank) { return Extents::filled(rank, 1); }

/// Calls `body(element, tile)` for each element, with the number of the tile that holds it.
void for_each_element(const Extents& shape, const Extents& tile, const auto& body) {
  Extents tiles = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) tiles[axis] /= tile[axis];
  const Extents strides = dense_strides(tiles);
  const int64_t length = shape.empty() ? 1 : shape.back();
  const int64_t width = shape.empty() ? 1 : tile.back();
  int64_t element = 0;
  for_each_index(shape.empty() ? shape : leading(shape, -1), [&](const Extents& row) {
    int64_t number = 0;
    for (size_t axis = 0; axis < row.size(); ++axis)
      number += row[axis] / tile[axis] * strides[axis];
    for (const int64_t end = element + length; element < end; ++number) {
      for (int64_t i = 0; i < width; ++i) body(element++, number);
    }
  });
}

/// How many elements of each tile aren't zero.
std::vector<int> counts_in(const Pattern& pattern, const Extents& shape, const Extents& tile) {
  std::vector<int> counts(pattern.size() / element_count(tile));
  for_each_element(shape, tile, [&](int64_t at, int64_t number) { counts[number] += pattern[at]; });
  return counts;
}

/// Grows a block for as long as each is either all zeros or has none.
Extents find_block(const Pattern& pattern, const Extents& shape) {
  Extents block = ones(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    while (block[axis] < shape[axis]) {
      Extents larger = block;
      larger[axis] = shape[axis] % (2 * block[axis]) == 0 ? 2 * block[axis] : shape[axis];
      const auto is_mixed = [full = element_count(larger)](int n) { return n != 0 && n != full; };
      if (std::ranges::any_of(counts_in(pattern, shape, larger), is_mixed)) break;
      block = larger;
    }
  }
  return block;
}

/// The shortest run along an axis in which no more than the average is ever kept, as in "2 of 4".
Extents find_group(const Pattern& pattern, const Extents& shape, int64_t kept) {
  for (const int64_t length : {4, 8, 16}) {
    const int64_t most = ceil_div(kept * length, std::ssize(pattern));
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (most == length || shape[axis] % length != 0) continue;
      Extents group = ones(shape.size());
      group[axis] = length;
      if (std::ranges::max(counts_in(pattern, shape, group)) <= most) return group;
    }
  }
  return {};
}

void describe_zeros(const Pattern& pattern, const Extents& shape, StandIn& result) {
  const int64_t zeros = std::ranges::count(pattern, 0);
  // A mask's count must be exact, since there are only so many codes.
  if (result.bits.empty() && zeros * kFewZeros < std::ssize(pattern)) return;
  result.zeros = zeros;
  if (zeros == 0 || zeros == std::ssize(pattern)) return;
  if (const Extents block = find_block(pattern, shape); element_count(block) > 1) {
    result.block = block;
  } else {
    result.group = find_group(pattern, shape, std::ssize(pattern) - zeros);
  }
}

/// To one significant digit, so that layers of one kind have one line.
double roughly(double value) { return std::strtod(text("{:.0e}", value).c_str(), nullptr); }

/// Floats keep their mean and their variance as far as their own range allows.
Pattern describe_values(const Tensor& dense, StandIn& result) {
  Pattern pattern(dense.element_count());
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  double sum = 0;
  double squares = 0;
  double count = 0;
  for (int64_t i = 0; i < std::ssize(pattern); ++i) {
    const auto value = read_as<double>(dense.dtype(), dense.data(), i);
    pattern[i] = value != 0 ? 1 : 0;
    if (value == 0 || !std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
    squares += value * value;
    ++count;
  }
  if (count == 0) return pattern;
  const double mean = sum / count;
  const double spread = std::sqrt(3 * std::max(squares / count - mean * mean, 0.0));
  const bool is_real = is_float(dense.dtype());
  result.low = is_real ? roughly(std::min(std::max(low, mean - spread), high)) : low;
  result.high = is_real ? roughly(std::max(std::min(high, mean + spread), low)) : high;
  return pattern;
}

/// The shape, counted in tiles.
Extents divided(Extents shape, const Extents& tile, std::string_view name) {
  const auto divides = [](int64_t part, int64_t size) { return part > 0 && size % part == 0; };
  check(std::ranges::equal(tile, shape, divides), "the {} {} does not divide the shape {}", name,
        tile, shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] /= tile[axis];
  return shape;
}

Pattern draw_pattern(const StandIn& wanted, const Extents& shape, std::mt19937_64& random) {
  const int64_t count = element_count(shape);
  check(wanted.zeros >= 0 && wanted.zeros <= count, "{} elements cannot have {} zeros", count,
        wanted.zeros);
  if (wanted.zeros == 0) return Pattern(count, 1);

  const Extents block = wanted.block.empty() ? ones(shape.size()) : wanted.block;
  const Extents blocks = divided(shape, block, "block");
  const Extents group = wanted.group.empty() ? blocks : wanted.group;
  const int64_t groups = element_count(divided(blocks, group, "group"));
  const int64_t kept = (count - wanted.zeros) / element_count(block);

  // A block is kept with the chance that would just use up its group's share.
  std::vector<int64_t> places(groups, element_count(group));
  std::vector<int64_t> shares(groups);
  for (int64_t g = 0; g < groups; ++g) shares[g] = even_part(kept, groups, g).size();
  Pattern chosen(element_count(blocks));
  for_each_element(blocks, group, [&](int64_t at, int64_t g) {
    chosen[at] = static_cast<int64_t>(random() % places[g]--) < shares[g] ? 1 : 0;
    shares[g] -= chosen[at];
  });
  Pattern pattern(count);
  for_each_element(shape, block, [&](int64_t at, int64_t b) { pattern[at] = chosen[b]; });
  return pattern;
}

void draw_values(const StandIn& wanted, const Tensor& dense, std::mt19937_64& random) {
  const auto& [low, high] = std::pair(wanted.low, wanted.high);
  check(low <= high && std::isfinite(high - low), "there is no range from {} to {}", low, high);
  const Pattern pattern = draw_pattern(wanted, dense.shape(), random);
  for (int64_t i = 0; i < std::ssize(pattern); ++i) {
    const double share = static_cast<double>(random() >> 11) * 0x1p-53;
    double value = is_float(dense.dtype()) ? low + share * (high - low)
                                           : std::floor(low + share * (high - low + 1));
    if (value == 0 && wanted.zeros > 0) value = high != 0 ? high : low;
    write_as(dense.dtype(), dense.data(), i, pattern[i] != 0 ? value : 0);
  }
}

void draw_bits(const StandIn& wanted, const Tensor& dense, std::mt19937_64& random) {
  check(dense.byte_count() == ceil_div(element_count(wanted.bits), 8),
        "{} does not hold the bits {}", wanted.type, wanted.bits);
  const Pattern pattern = draw_pattern(wanted, wanted.bits, random);
  std::fill_n(dense.data<uint8_t>(), dense.byte_count(), 0);
  for (size_t i = 0; i < pattern.size(); ++i) dense.data<uint8_t>()[i / 8] |= pattern[i] << i % 8;
}

}  // namespace

StandIn StandIn::like(const TensorView& tensor, const Extents& bits) {
  StandIn result{.type = {tensor.dtype, shape_of(tensor.shape)}, .bits = bits};
  if (!tensor.is_dense()) result.strides = tensor.strides;
  const Tensor dense = tensor.is_dense() ? Tensor(tensor, nullptr) : Tensor::copy_of(tensor);
  if (bits.empty()) {
    describe_zeros(describe_values(dense, result), tensor.shape, result);
    return result;
  }
  const BitStream stream(dense);
  Pattern pattern(element_count(bits));
  for (int64_t i = 0; i < std::ssize(pattern); ++i) pattern[i] = stream.read(i, 1);
  describe_zeros(pattern, bits, result);
  return result;
}

Literal StandIn::make(uint64_t seed) const {
  const Tensor dense(type.dtype, evaluate(type.shape, {}));
  std::mt19937_64 random(seed);
  (bits.empty() ? draw_values : draw_bits)(*this, dense, random);
  if (strides.empty()) return Literal::of(dense);

  check(strides.size() == type.shape.size(), "the strides {} do not suit {}", strides, type);
  const Range elements = reach(dense.shape(), strides);
  const Tensor memory(type.dtype, {checked_add(elements.end, checked_mul(elements.begin, -1))});
  const TensorView view = view_at(memory, {dense.shape(), strides, -elements.begin});
  copy_elements(dense, view);
  return {Storage::hold(memory), view};
}

}  // namespace pippin
