// Random numbers.

#include <bit>

#include "import/activations.h"
#include "import/onnx/op_reader.h"
#include "ops/norms.h"
#include "ops/random.h"
#include "ops/views.h"

namespace pippin::importer::onnx {
namespace {

/// A seed repeats a whole run. Within one, each turn of a loop has a key of its own.
Value key_for(OpReader& op, std::optional<uint64_t> seed) {
  constexpr double kStride = 4'294'967'291;  // A prime, and more turns than a loop will take.
  Value key = random_key(op.graph(), seed);
  if (!seed) return key;
  for (const std::string_view counter : op.scope().counters) {
    key = key * kStride + cast(op.translation().lookup(counter).value, DType::u64);
  }
  return key;
}

Value read_key(OpReader& op) {
  if (!op.has("seed")) return key_for(op, {});
  return key_for(op, std::bit_cast<uint64_t>(op.real("seed", 0)));
}

Value uniform(OpReader& op, const Shape& shape, DType dtype) {
  const double low = op.real("low", 0);
  return cast(random_uniform(read_key(op), shape), dtype) * (op.real("high", 1) - low) + low;
}

Value normal(OpReader& op, const Shape& shape, DType dtype) {
  return cast(random_normal(read_key(op), shape), dtype) * op.real("scale", 1) + op.real("mean", 0);
}

using Distribution = Value (*)(OpReader&, const Shape&, DType);

Results draw(OpReader& op, Distribution distribution, const Shape& shape, DataType usual) {
  const DataType type = op.data_type("dtype", usual);
  check(is_float(type.dtype) && !type.small, "expected a type of float, but found {}", type.name());
  return {{distribution(op, shape, widened(type.dtype)), type}};
}

template <Distribution distribution>
Results of_shape(OpReader& op) {
  return draw(op, distribution, shape_of(op.attribute("shape").integers()), DType::f32);
}

template <Distribution distribution>
Results like_input(OpReader& op) {
  return draw(op, distribution, op.source(0).value.shape(), op.type_of(0));
}

Results import_bernoulli(OpReader& op) {
  const Value chances = op.input(0);
  const Value draws = cast(random_uniform(read_key(op), chances.shape()), chances.dtype());
  const DType dtype = op.data_type("dtype", op.type_of(0)).dtype;
  return {{cast(apply(Fn::less, draws, chances), dtype), dtype}};
}

Value import_multinomial(OpReader& op) {
  const Value weights = softmax(cast(op.input(0), DType::f32), -1);
  const Value draws = random_categorical(read_key(op), weights, op.integer("sample_size", 1));
  return cast(draws, op.data_type("dtype", DType::i32).dtype);
}

Results import_dropout(OpReader& op) {
  op.ignore({"ratio", "seed"});  // The attribute is from before there was a training mode.
  const Value x = op.input(0);
  const bool has_ratio = op.has_input(1);
  if (!op.has_input(2) || op.fixed_reals("training_mode", 2) == std::vector{0.0}) {
    const DType mask_type = op.opset() < 10 ? x.dtype() : DType::boolean;
    return {x, broadcast_to(scalar(op.graph(), mask_type, 1), x.shape())};
  }
  const Value ratio = has_ratio ? cast(reshape(op.input(1), {}), x.dtype()) : scalar_like(x, 0.5);
  const auto seed = op.has("seed") ? std::optional<uint64_t>(op.integer("seed", 0)) : std::nullopt;
  const Value draws = cast(random_uniform(key_for(op, seed), x.shape()), x.dtype());
  const Value is_kept = apply(Fn::less_equal, ratio, draws);
  return {x * cast(is_kept, x.dtype()) / (-ratio + 1), is_kept};
}

constexpr Rule kRandomRules[] = {
    {"Bernoulli", import_bernoulli},
    {"Dropout", import_dropout},
    {"Multinomial", import_multinomial},
    {"RandomNormal", of_shape<normal>},
    {"RandomNormalLike", like_input<normal>},
    {"RandomUniform", of_shape<uniform>},
    {"RandomUniformLike", like_input<uniform>},
};

}  // namespace

std::span<const Rule> random_rules() { return kRandomRules; }

}  // namespace pippin::importer::onnx
