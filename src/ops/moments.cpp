#include "ops/moments.h"

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/views.h"

namespace pippin {

Type Moments::infer(const Typing& in) const {
  in.require(in[0].rank() >= 2 && in[0].dtype == DType::f32, "expected channels of f32");
  const Dim& channels = in[0].shape[1];
  in.require_at_most(0, groups, "the number of groups is negative");
  in.require_equal(floor_div(channels, groups) * groups, channels,
                   "the groups do not divide the channels");
  return {DType::f32, {3, in[0].shape[0], channels}};
}

void Moments::evaluate(const Evaluation& e) const {
  const std::vector<double> x = elements_of<double>(e.operands[0]);
  const int64_t planes = e.result.element_count() / 3;
  for (int64_t plane = 0; plane < planes; ++plane) {
    const int64_t members = e.result.shape[2] / groups.evaluate(e.bindings);
    const int64_t size = std::ssize(x) / planes * members;
    const auto group = std::span(x).subspan(plane / members * size, size);
    double mean = 0;
    double variance = 0;
    for (const double value : group) mean += value / static_cast<double>(size);
    for (const double value : group)
      variance += (value - mean) * (value - mean) / static_cast<double>(size);
    const auto results = from(mean, variance);
    for (int i = 0; i < 3; ++i) store_unaligned(e.result.data, i * planes + plane, results[i]);
  }
}

std::array<float, 3> Moments::from(double mean, double variance) const {
  const auto rounded = static_cast<float>(mean);
  return {rounded, static_cast<float>(mean - rounded),
          static_cast<float>(1 / std::sqrt(variance + epsilon))};
}

Value standardised(Value x, const Moments& op) {
  const Value moments = x.graph().add(op, {x});
  Shape spread{x.dim(0), x.dim(1)};
  spread.resize(x.rank(), 1);
  const auto moment = [&](int64_t index) { return reshape(narrow(moments, 0, index, 1), spread); };
  const Value roughly = x - moment(0);
  const Value centred = roughly - moment(1);
  return centred * moment(2);
}

}  // namespace pippin
