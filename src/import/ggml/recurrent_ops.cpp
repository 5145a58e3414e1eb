// The gated delta net, with the conv and the norm that come before it.

#include <cmath>

#include "import/arranging.h"
#include "import/ggml/op_reader.h"
#include "import/layers.h"
#include "ops/delta_rule.h"
#include "ops/ops.h"

namespace pippin::ggml {
namespace {

/// Each channel has a window of its own. Its tokens lie along a row of the source, and down a
/// column of the result.
Value ssm_conv(const OpReader& op) {
  const Value x = squeeze(op.input(0), {0});
  const Value windows = unsqueeze(squeeze(op.input(1), {0, 1}), {1});
  const Sliding unpadded{{1}, {1}, {0}, {0}};
  return unsqueeze(transpose(conv(x, windows, {unpadded, x.dim(1).value()})), {0});
}

Value l2_norm(const OpReader& op) {
  const Value x = op.input(0);
  const Value length = importer::l2_norm(x, {3}, KeepDims::yes);
  return x / maximum(length, scalar_like(x, op.real(0)));
}

/// Queries or keys for each head of `values`. Their heads repeat in turn, and their sequences in
/// runs.
Value for_each_head(Value x, Value values) {
  const Value heads = importer::tile(x, {1, 1, floor_div(values.dim(2), x.dim(2)), 1});
  const Dim run = floor_div(values.dim(0), x.dim(0));
  return reshape(importer::tile(unsqueeze(heads, {1}), {1, run, 1, 1, 1}), values.shape());
}

/// The sources are q, k, v, the logarithm of the decay, beta and the state. The decay is one number
/// for a head, or one for each column of its state. The parameter is how many states the result has
/// room for. Those that would be older than the first are zeros, where ggml leaves them unwritten.
Value gated_delta_net(const OpReader& op) {
  const Value v = op.input(2);
  const Value q = op.input(0) / std::sqrt(static_cast<double>(v.dim(3).value()));
  const Value y = op.graph.add(
      DeltaRule{std::min(op.integer(0), v.dim(1).value() + 1)},
      {for_each_head(q, v), for_each_head(op.input(1), v),
       broadcast_to(exp(op.input(3)), v.shape()), v, squeeze(op.input(4), {3}), op.input(5)});
  const Dim spare = element_count(op.node.shape()) - y.dim(0);
  return reshape(pad(y, 0, 0, spare, scalar_like(y, 0)), shape_of(op.node.shape()));
}

}  // namespace

void add_recurrent_ops(OpTable& table) {
  table.insert({
      {"GATED_DELTA_NET", gated_delta_net},
      {"L2_NORM", l2_norm},
      {"SSM_CONV", ssm_conv},
  });
}

}  // namespace pippin::ggml
