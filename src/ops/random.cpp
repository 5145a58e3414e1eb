#include "ops/random.h"

#include <unistd.h>

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/ordering.h"
#include "ops/views.h"

namespace pippin {
namespace {

/// From Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
std::array<uint64_t, 4> philox(uint64_t key, uint64_t counter) {
  __extension__ using Wide = unsigned __int128;
  std::array<uint64_t, 4> x{counter};
  uint64_t upper_key = 0;
  for (int round = 0; round < 10; ++round) {
    const Wide a = Wide{x[0]} * 0xD2E7470EE14C6C93;
    const Wide b = Wide{x[2]} * 0xCA5A826395121157;
    x = {static_cast<uint64_t>(b >> 64) ^ x[1] ^ key, static_cast<uint64_t>(b),
         static_cast<uint64_t>(a >> 64) ^ x[3] ^ upper_key, static_cast<uint64_t>(a)};
    key += 0x9E3779B97F4A7C15;
    upper_key += 0xBB67AE8584CAA73B;
  }
  return x;
}

}  // namespace

void FreshKey::evaluate(const Evaluation& e) const {
  check(getentropy(e.result.data, sizeof(uint64_t)) == 0, "the system gave no random numbers");
}

Type Uniform::infer(const Typing& in) const {
  in.require(in[0] == Type{DType::u64, {}}, "expected the key to be one u64");
  for (const Dim& size : shape) in.require_at_most(0, size, "a size is negative");
  return {DType::f32, shape};
}

void Uniform::evaluate(const Evaluation& e) const {
  fill(load_unaligned<uint64_t>(e.operands[0].data), {0, e.result.element_count()}, e.result.data);
}

void Uniform::fill(uint64_t key, Range elements, void* result) {
  constexpr int64_t kPerCounter = 8;
  for (int64_t i = elements.begin; i < elements.end;) {
    const auto words = std::bit_cast<std::array<uint32_t, kPerCounter>>(
        philox(key, static_cast<uint64_t>(i / kPerCounter) + 1));
    for (int64_t word = i % kPerCounter; word < kPerCounter && i < elements.end; ++word) {
      store_unaligned(result, i++, static_cast<float>(words[word] >> 8) * 0x1p-24F);
    }
  }
}

Value random_key(Graph& graph, std::optional<uint64_t> seed) {
  return seed ? graph.constant(tensor_of<uint64_t>(DType::u64, {}, {*seed}))
              : graph.add(FreshKey{});
}

Value random_uniform(Value key, const Shape& shape) {
  return key.graph().add(Uniform{shape}, {key});
}

/// Box and Muller's transform.
Value random_normal(Value key, const Shape& shape) {
  Shape pairs = shape;
  pairs.insert(pairs.begin(), 2);
  const std::vector<Value> u = split(random_uniform(key, pairs), 0, {1, 1});
  const Value radius = sqrt(log(-u[0] + 1) * -2);
  return squeeze(radius * apply(Fn::cos, u[1] * (2 * std::numbers::pi)), {0});
}

/// A draw is the number of running totals that a uniform share of the whole has reached.
Value random_categorical(Value key, Value weights, const Dim& count) {
  const Dim bounds = weights.dim(-1) - 1;
  const std::vector<Value> totals = split(cumsum(weights, -1), -1, {bounds, 1});
  Shape shape = weights.shape();
  shape.back() = count;
  const Value shares = random_uniform(key, shape) * totals[1];
  const Value reached = apply(Fn::less_equal, unsqueeze(totals[0], {-2}), unsqueeze(shares, {-1}));
  return cast(reduce(Reduction::sum, cast(reached, DType::i32), {-1}, KeepDims::no), DType::i64);
}

}  // namespace pippin
