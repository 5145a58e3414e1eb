#include "passes/log_sums.h"

#include "passes/patterns.h"

namespace pippin {

Value refine_log_sum(Value value) {
  const auto sum = match_reduce(Reduction::sum, argument_of(Fn::log, value));
  const Value shifted = sum ? argument_of(Fn::exp, sum->x) : Value();
  const Value x = argument_of(Fn::sub, shifted);
  const auto peak = x ? match_reduce(Reduction::max, shifted.operand(1)) : std::nullopt;
  if (!peak || peak->x != x || peak->axes != sum->axes) return {};
  const auto total = [&](Value terms) {
    return x.graph().add(Reduce{Reduction::sum, sum->axes}, {terms});
  };
  const Value zero = scalar_like(x, 0);
  const Value is_peak = apply(Fn::equal, shifted, zero);
  return apply(Fn::log1p,
               total(select(is_peak, zero, sum->x)) + (total(cast(is_peak, x.dtype())) - 1));
}

}  // namespace pippin
