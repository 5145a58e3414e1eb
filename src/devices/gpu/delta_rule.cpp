// The loop of a gated delta net, as one launch. A thread takes one row of one state through all the
// tokens, and keeps it where the latest state belongs in the result.

#include "ops/delta_rule.h"

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

constexpr std::string_view kDeltaRuleFields =
    "q, k, decay, v, beta, state, y, count, tokens, heads, rows, columns, kept";

constexpr std::string_view kDeltaRuleText = R"(
  typedef i64 Index;
  if (ITEM >= p.count) return;
  const Index head = QUOTIENT(ITEM, p.rows), row = ITEM - head * p.rows;
  const Index sequence = QUOTIENT(head, p.heads);
  GLOBAL $T* const s = AT($T, p.y) + p.count * p.tokens + ITEM * p.columns;
  for (Index i = 0; i < p.columns; ++i) s[i] = AT($T, p.state)[ITEM * p.columns + i];

  Index step = head + sequence * p.heads * (p.tokens - 1);
  for (Index back = p.tokens; back > 0; --back, step += p.heads) {
    const Index first = step * p.columns;
    $T recalled = 0, output = 0;
    for (Index i = 0; i < p.columns; ++i) {
      if (back < p.kept) s[back * p.count * p.columns + i] = s[i];
      s[i] *= AT($T, p.decay)[first + i];
      recalled = fma(s[i], AT($T, p.k)[first + i], recalled);
    }
    const $T delta = AT($T, p.beta)[step] * (AT($T, p.v)[step * p.rows + row] - recalled);
    for (Index i = 0; i < p.columns; ++i) {
      s[i] = fma(delta, AT($T, p.k)[first + i], s[i]);
      output = fma(s[i], AT($T, p.q)[first + i], output);
    }
    AT($T, p.y)[step * p.rows + row] = output;
  }
)";

}  // namespace

Bind lower_delta_rule(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const Entry entry = unit.add("delta_rule", std::string(kDeltaRuleFields),
                               fill(kDeltaRuleText, {{"T", type_name(node.dtype())}}));
  return [=](ScriptWriter& writer) {
    Binder& binder = writer.binder;
    const DeltaRule::Sizes sizes(binder.shape_of(node.operand(DeltaRule::v)),
                                 binder.shape_of(node.operand(DeltaRule::k)));
    const int64_t count = sizes.sequences * sizes.heads * sizes.rows;
    Words words;
    for (const Value operand : node->operands) words << binder.read_dense(operand);
    words << binder.write_dense(node) << count << sizes.tokens << sizes.heads << sizes.rows
          << sizes.columns << node.as<DeltaRule>()->kept;
    writer.launch(entry, count, words,
                  checked_mul(count * sizes.tokens, DeltaRule::kFlops * sizes.columns));
  };
}

}  // namespace pippin::gpu
