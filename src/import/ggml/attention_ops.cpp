// Softmax, attention and rotary position encoding.

#include <cmath>
#include <numbers>
#include <numeric>

#include "import/activations.h"
#include "import/arranging.h"
#include "import/ggml/op_reader.h"
#include "ops/ops.h"

namespace pippin::ggml {
namespace {

/// ALiBi's factor for each head's mask, as [heads, 1, 1].
Value alibi_slopes(Graph& graph, int64_t heads, double max_bias) {
  const auto first = static_cast<double>(std::bit_floor(static_cast<uint64_t>(heads)));
  std::vector<double> slopes;
  for (double head = 0; head < static_cast<double>(heads); ++head) {
    const double steps = head < first ? head + 1 : head - first + 0.5;
    slopes.push_back(std::exp2(-max_bias * steps / first));
  }
  return graph.constant(tensor_of(DType::f32, {heads, 1, 1}, slopes));
}

/// What a mask adds to the scores of `queries` [batch, heads, rows, ·]. It may have spare rows, and
/// repeats over the batch and the heads.
Value bias_of(const OpReader& op, size_t index, Value queries) {
  const Value mask = narrow(op.input(index), 2, 0, queries.dim(2));
  const auto repeats = [&](int axis) {
    return mask.dim(axis) == 1 ? 1 : floor_div(queries.dim(axis), mask.dim(axis));
  };
  const Value bias = importer::tile(mask, {repeats(0), repeats(1), 1, 1});
  const double max_bias = op.real(1);
  return max_bias > 0 ? bias * alibi_slopes(op.graph, queries.dim(1).value(), max_bias) : bias;
}

/// A sink is one more score in each row of a head, whose share is then dropped.
Value softmax_with_sinks(Value scores, Value sinks) {
  Shape column = scores.shape();
  column.back() = 1;
  const Value all = concat({scores, broadcast_to(sinks, column)}, -1);
  return narrow(softmax(all, -1), -1, 0, scores.dim(-1));
}

Value soft_max(const OpReader& op) {
  Value scores = op.input(0) * op.real(0);
  if (op.has(1)) scores = scores + bias_of(op, 1, scores);
  if (!op.has(2)) return softmax(scores, -1);
  return softmax_with_sinks(scores, reshape(op.input(2), {scores.dim(1), 1, 1}));
}

/// The sources are q, k, v, a mask and sinks. The parameters are the scale, ALiBi's greatest bias
/// and a soft cap on the scores. A row that is wholly masked gives zeros.
Value flash_attention(const OpReader& op) {
  const Value queries = op.input(0);
  const Dim groups = op.source(1).ne[2];
  check(op.source(2).ne[2] == groups, "no keys and values that differ in their heads");
  // The heads that share their keys get an axis of their own.
  const auto grouped = [&](Value x) {
    const Dim outer = x.dim(1) == 1 ? 1 : groups;
    return reshape(x, {x.dim(0), outer, floor_div(x.dim(1), outer), x.dim(2), x.dim(3)});
  };
  const Value q = grouped(queries);
  const Value k = grouped(op.input(1));
  const Value v = grouped(op.input(2));
  const Value bias = op.has(3) ? grouped(bias_of(op, 3, queries)) : Value();
  const double cap = op.real(2);

  const Attention fused{op.real(0), Attention::Zeros::hidden};
  Value y;
  if (cap == 0 && !op.has(4)) {
    y = bias ? op.graph.add(fused, {q, k, v, bias}) : op.graph.add(fused, {q, k, v});
  } else {
    Value scores = matmul(q, transpose(k)) * (cap == 0 ? op.real(0) : op.real(0) / cap);
    if (cap != 0) scores = importer::tanh(scores) * cap;
    if (bias) scores = scores + bias;
    const Value shares =
        op.has(4) ? softmax_with_sinks(scores, reshape(op.input(4), {q.dim(1), q.dim(2), 1, 1}))
                  : fused.weights(scores);
    y = matmul(shares, v);
  }
  return transpose(reshape(y, {queries.dim(0), queries.dim(1), queries.dim(2), v.dim(-1)}),
                   {0, 2, 1, 3});
}

/// How fast each pair of elements turns, and with which of a token's positions.
class Rotation {
 public:
  enum Mode : uint8_t { neighbours = 0, halves = 2, sectioned = 8, vision = 24, interleaved = 40 };

  explicit Rotation(const OpReader& op) : mode(op.integer(2)), op_(op), width_(op.integer(1)) {
    for (size_t i = 0; i < sections_.size(); ++i) sections_[i] = op.integer(11 + i);
    const bool is_known = std::ranges::count(std::array{0, 2, 8, 24, 40}, mode) > 0;
    check(is_known && (position_count() == 1 || sections_[0] > 0), "no RoPE of mode {}", mode);
  }

  int64_t pair_count() const { return mode == vision ? width_ : width_ / 2; }
  int64_t position_count() const { return (mode & sectioned) != 0 ? 4 : 1; }

  /// Which position a pair takes, and its number among the pairs whose frequencies fall together.
  std::pair<int64_t, int64_t> place_of(int64_t pair) const {
    if (position_count() == 1) return {0, pair};
    int64_t sector = pair % std::reduce(sections_.begin(), sections_.end());
    if (mode == interleaved) return {sector < 3 * sections_[sector % 3] ? sector % 3 : 3, pair};
    int64_t section = 0;
    while (sector >= sections_[section]) sector -= sections_[section++];
    return {section, mode == vision ? sector : pair};
  }

  /// With YaRN, the fast pairs keep their frequencies, the slow ones are scaled, and a ramp between
  /// them mixes the two.
  double frequency_of(int64_t pair) const {
    const float ratio = std::pow(static_cast<float>(base()), -2.0F / static_cast<float>(width_));
    const double plain = std::pow(ratio, static_cast<double>(place_of(pair).second));
    if (extrapolation() == 0) return plain * frequency_scale();
    const double low = std::max(std::floor(pair_that_turns(op_.real(9))), 0.0);
    const double high =
        std::min(std::ceil(pair_that_turns(op_.real(10))), static_cast<double>(width_ - 1));
    const double ramp = (static_cast<double>(pair) - low) / std::max(high - low, 0.001);
    const double kept = (1 - std::clamp(ramp, 0.0, 1.0)) * extrapolation();
    return plain * std::lerp(frequency_scale(), 1.0, kept);
  }

  double magnitude() const {
    return op_.real(8) * (extrapolation() == 0 ? 1 : 1 - 0.1 * std::log(frequency_scale()));
  }

  const int64_t mode;

 private:
  double base() const { return op_.real(5); }
  double frequency_scale() const { return op_.real(6); }
  double extrapolation() const { return op_.real(7); }

  /// That many times, over the context that the model was trained on.
  double pair_that_turns(double turns) const {
    const double wavelength = static_cast<double>(op_.integer(4)) / turns;
    return static_cast<double>(width_) * std::log(wavelength / (2 * std::numbers::pi)) /
           (2 * std::log(base()));
  }

  const OpReader& op_;
  int64_t width_;
  std::array<int64_t, 4> sections_{};
};

/// [tokens, 1, pairs]. The sources after the first are the positions, and divisors of the angles.
Value angles_of(const OpReader& op, const Rotation& rotation) {
  const int64_t pairs = rotation.pair_count();
  std::vector<int64_t> chosen;
  std::vector<double> frequencies;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    chosen.push_back(rotation.place_of(pair).first);
    frequencies.push_back(rotation.frequency_of(pair));
  }
  Value positions = transpose(reshape(op.input(1), {rotation.position_count(), op.node.ne[2]}));
  if (rotation.position_count() > 1)
    positions = gather(positions, op.graph.constant(tensor_of(DType::i32, {pairs}, chosen)), 1);
  Value rates = op.graph.constant(tensor_of(DType::f32, {pairs}, frequencies));
  if (op.has(2)) rates = rates / narrow(squeeze(op.input(2), {0, 1, 2}), 0, 0, pairs);
  return unsqueeze(cast(positions, DType::f32) * rates, {1});
}

Value rotate(const OpReader& op, double direction) {
  const Rotation rotation(op);
  const int64_t pairs = rotation.pair_count();
  const Value x = op.input(0);
  check(pairs > 0 && 2 * pairs <= op.node.ne[0], "no RoPE that is wider than its rows");
  const Value angles = angles_of(op, rotation);
  const Value cos = apply(Fn::cos, angles) * rotation.magnitude();
  const Value sin = apply(Fn::sin, angles) * (direction * rotation.magnitude());
  if (rotation.mode != Rotation::neighbours)
    return rope(x, concat({cos, cos}, -1), concat({sin, sin}, -1), 2 * pairs);

  // Neighbours change places by two rolls of the whole row, which keeps it all in one kernel.
  const int64_t width = 2 * pairs;
  const auto rolled = [&](int64_t first) {
    return concat({narrow(x, 3, first, width - first), narrow(x, 3, 0, first)}, 3);
  };
  const auto paired = [&](Value even, Value odd) {
    const Value both = concat({unsqueeze(even, {-1}), unsqueeze(odd, {-1})}, -1);
    return reshape(both, {even.dim(0), 1, width});
  };
  std::vector<int> parities(width);
  for (int64_t i = 0; i < width; ++i) parities[i] = static_cast<int>(i % 2);
  const Value is_odd = op.graph.constant(tensor_of(DType::boolean, {width}, parities));
  const Value front = narrow(x, 3, 0, width) * paired(cos, cos) +
                      select(is_odd, rolled(width - 1), rolled(1)) * paired(-sin, sin);
  if (x.dim(3) == 2 * pairs) return front;
  return concat({front, slice(x, 3, 2 * pairs, std::nullopt)}, 3);
}

}  // namespace

void add_attention_ops(OpTable& table) {
  table.insert({
      {"FLASH_ATTN_EXT", flash_attention},
      {"ROPE", [](const OpReader& op) { return rotate(op, 1); }},
      {"ROPE_BACK", [](const OpReader& op) { return rotate(op, -1); }},
      {"SOFT_MAX", soft_max},
  });
}

}  // namespace pippin::ggml
