// Losses of classifiers.

#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "ops/indexing.h"
#include "ops/views.h"

namespace pippin::importer::onnx {
namespace {

/// `log_chances` is [batch, classes, further axes...].
Value negative_log_likelihood(OpReader& op, Value log_chances) {
  const Value labels = cast(op.input(1), DType::i64);
  const Value is_ignored =
      op.has("ignore_index")
          ? apply(Fn::equal, labels, dim_value(op.graph(), op.integer("ignore_index", 0)))
          : broadcast_to(scalar(op.graph(), DType::boolean, 0), labels.shape());
  const Value classes = select(is_ignored, scalar_like(labels, 0), labels);
  const Indices places = along_axis(log_chances, unsqueeze(classes, {1}), 1);
  const Value picked = squeeze(gather_at(log_chances, places, Negative::refused), {1});
  const Value weights =
      op.has_input(2) ? gather_at(op.input(2), {classes}) : scalar_like(picked, 1);
  const auto counted = [&](Value x) { return select(is_ignored, scalar_like(x, 0), x); };
  const auto total = [&](Value x) {
    return reduce(Reduction::sum, x, axes_from(0, x), KeepDims::no);
  };

  enum class Summary : uint8_t { none, sum, mean };
  const auto summary =
      choose<Summary>("reduction", op.string("reduction", "mean"),
                      {{"none", Summary::none}, {"sum", Summary::sum}, {"mean", Summary::mean}});
  const Value losses = counted(-picked * weights);
  if (summary == Summary::none) return losses;
  return summary == Summary::sum ? total(losses) : total(losses) / total(counted(weights));
}

Results import_softmax_cross_entropy_loss(OpReader& op) {
  const Value scores = op.input(0);
  const Value shifted = scores - reduce(Reduction::max, scores, {1}, KeepDims::yes);
  const Value log_chances = shifted - log_sum(exp(shifted), {1}, KeepDims::yes);
  return {negative_log_likelihood(op, log_chances), log_chances};
}

constexpr Rule kLossRules[] = {
    {"NegativeLogLikelihoodLoss",
     [](OpReader& op) { return negative_log_likelihood(op, op.input(0)); }},
    {"SoftmaxCrossEntropyLoss", import_softmax_cross_entropy_loss},
};

}  // namespace

std::span<const Rule> loss_rules() { return kLossRules; }

}  // namespace pippin::importer::onnx
