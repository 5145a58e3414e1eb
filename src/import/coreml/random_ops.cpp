// Ops that draw random numbers. With a seed, an op gives the same ones in every run.

#include "import/activations.h"
#include "import/coreml/op_reader.h"
#include "ops/random.h"
#include "ops/reductions.h"

namespace pippin::importer::coreml {
namespace {

Value key_of(OpReader& op) {
  const int64_t seed = op.integer("seed", -1);
  return random_key(op.graph(), seed == -1 ? std::nullopt : std::optional<uint64_t>(seed));
}

/// The greatest number of type f16 or f32 below `bound`, which is one itself.
double just_below(double bound, DType dtype) {
  if (dtype != DType::f16) return std::nextafter(static_cast<float>(bound), -INFINITY);
  Half below(bound == 0 ? -0.0 : bound);
  below.bits = static_cast<uint16_t>(below.bits + (bound > 0 ? -1 : 1));
  return static_cast<float>(below);
}

Value import_random_bernoulli(OpReader& op) {
  const Value u = random_uniform(key_of(op), op.sizes("shape"));
  return cast(is_below(u, op.number("prob", 0.5)), DType::f32);
}

Value import_random_categorical(OpReader& op) {
  Value weights = op.input("x");
  if (choose<bool>("mode", op.string("mode", "logits"), {{"logits", true}, {"probs", false}})) {
    weights = exp(weights - reduce(Reduction::max, weights, {-1}, KeepDims::yes));
  }
  return cast(random_categorical(key_of(op), weights, op.integer("size", 1)), DType::f32);
}

Value import_random_normal(OpReader& op) {
  return random_normal(key_of(op), op.sizes("shape")) * op.number("stddev", 1) +
         op.number("mean", 0);
}

Value import_random_uniform(OpReader& op) {
  const double low = op.number("low", 0);
  const double high = op.number("high", 1);
  const Value x = random_uniform(key_of(op), op.sizes("shape")) * (high - low) + low;
  if (!(low < high)) return x;
  // Rounding must not reach `high`, or an integer drawn this way would be out of range.
  const DType dtype = op.has("high") ? op.stored("high").dtype() : DType::f32;
  return minimum(x, scalar_like(x, just_below(high, dtype)));
}

constexpr Rule kRandomRules[] = {
    {"random_bernoulli", import_random_bernoulli},
    {"random_categorical", import_random_categorical},
    {"random_normal", import_random_normal},
    {"random_uniform", import_random_uniform},
};

}  // namespace

std::span<const Rule> random_rules() { return kRandomRules; }

}  // namespace pippin::importer::coreml
