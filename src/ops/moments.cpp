#include "ops/moments.h"

#include <algorithm>

#include "ir/typing.h"
#include "ops/ops.h"

namespace pippin {
namespace {

Dim pixels_of(Value x) { return element_count(Shape(x.shape().begin() + 2, x.shape().end())); }

}  // namespace

Type Moments::infer(const Typing& in) const {
  in.require(in[0].rank() >= 2, "expected a batch and channels");
  const Dim& channels = in[0].shape[1];
  in.require_at_most(0, groups, "the number of groups is negative");
  in.require_equal(floor_div(channels, groups) * groups, channels,
                   "the groups do not divide the channels");
  return {in.float_dtype(), {4, in[0].shape[0], channels}};
}

Value Moments::decompose(std::span<const Value> in) const {
  const Value x = in[0];
  const Dim members = groups == x.dim(1) ? 1 : floor_div(x.dim(1), groups);
  const auto averaged = [](Value rows) { return mean(rows, {-1}, KeepDims::yes); };
  const Value rows = reshape(x, {1, x.dim(0), groups, members * pixels_of(x)});
  const Value rough_mean = averaged(rows);
  const Value roughly = rows - rough_mean;
  const Value residue = averaged(roughly);
  const Value centred = roughly - residue;
  const Value variance = averaged(centred * centred);
  const Value all = concat({rough_mean, residue, rsqrt(variance + epsilon), variance}, 0);
  return reshape(broadcast_to(all, {4, x.dim(0), groups, members}), {4, x.dim(0), x.dim(1)});
}

Type ChannelSums::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "the gradient or the centres do not fit the channels";
  in.require(in[0].rank() >= 2 && in[1].rank() == in[0].rank() && in[2].rank() == 2, kMismatch);
  for (const size_t operand : {1, 2}) {
    for (int a = 0; a < in[operand].rank(); ++a)
      in.require_equal(in[operand].shape[a], in[0].shape[a], kMismatch);
  }
  return {in.float_dtype(), {2, in[0].shape[0], in[0].shape[1]}};
}

Value ChannelSums::decompose(std::span<const Value> in) const {
  const Value x = in[0];
  const auto summed = [&](Value terms) {
    const Value rows = reshape(terms, {1, x.dim(0), x.dim(1), pixels_of(x)});
    return reduce(Reduction::sum, rows, {-1}, KeepDims::no);
  };
  return concat({summed(in[1]), summed(in[1] * (x - for_each_pixel(in[2], x)))}, 0);
}

Value row_of(Value rows, int row) { return squeeze(narrow(rows, 0, row, 1), {0}); }

Value for_each_pixel(Value values, Value x) {
  Shape spread = values.shape();
  spread.resize(x.rank(), 1);
  return reshape(values, spread);
}

Value standardised(Value x, Value moments) {
  const auto moment = [&](Moments::Row row) { return for_each_pixel(row_of(moments, row), x); };
  const Value roughly = x - moment(Moments::kMean);
  const Value centred = roughly - moment(Moments::kResidue);
  return centred * moment(Moments::kScale);
}

Value ungrouped(Value groups) {
  const Value x = groups.as<Reshape>() ? groups.operand(0) : Value();
  if (!x || x.rank() < 2 || x.dim(0) != groups.dim(0)) return groups;
  const bool divides = floor_div(x.dim(1), groups.dim(1)) * groups.dim(1) == x.dim(1);
  const bool only_splits =
      groups.rank() == x.rank() + 1 &&
      std::equal(x.shape().begin() + 2, x.shape().end(), groups.shape().begin() + 3);
  return divides || only_splits ? x : groups;
}

}  // namespace pippin
