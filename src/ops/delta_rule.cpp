#include "ops/delta_rule.h"

#include <numeric>

#include "ir/typing.h"

namespace pippin {

Type DeltaRule::infer(const Typing& in) const {
  in.require(in[k].rank() == 4 && in[v].rank() == 4, "expected keys and values of rank 4");
  const Shape& values = in[v].shape;
  const Dim& columns = in[k].shape[3];
  const auto require_shape = [&](Operand operand, const Shape& shape, std::string_view problem) {
    in.require(in[operand].shape.size() == shape.size(), problem);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      in.require_equal(in[operand].shape[axis], shape[axis], problem);
  };
  for (const Operand operand : {q, k, decay}) {
    require_shape(operand, {values[0], values[1], values[2], columns},
                  "the queries, the keys or the decay do not fit the values");
  }
  require_shape(beta, {values[0], values[1], values[2]}, "beta does not fit the values");
  require_shape(state, {values[0], values[2], values[3], columns}, "the state has another shape");
  in.require(kept > 0, "it must keep a state");
  in.require_at_most(kept - 1, values[1], "there are too few tokens for the states that it keeps");
  return {in.float_dtype(), {element_count(values) + element_count(in[state].shape) * kept}};
}

void DeltaRule::evaluate(const Evaluation& e) const {
  std::vector<std::vector<double>> in;
  for (const TensorView& operand : e.operands) in.push_back(elements_of<double>(operand));
  const Sizes sizes(e.operands[v].shape, e.operands[k].shape);
  const int64_t columns = sizes.columns;
  const auto write = [&](int64_t at, double x) { write_as(e.result.dtype, e.result.data, at, x); };

  for_each_index({sizes.sequences * sizes.heads, sizes.rows}, [&](const Extents& index) {
    const int64_t head = index[0];
    const int64_t row = index[1];
    const auto s = std::span(in[state]).subspan((head * sizes.rows + row) * columns, columns);
    for (int64_t token = 0;; ++token) {
      const int64_t back = sizes.tokens - token;
      for (int64_t i = 0; i < columns && back < kept; ++i)
        write(sizes.state_at(head, back) + row * columns + i, s[i]);
      if (back == 0) return;

      const int64_t step = sizes.step(head, token);
      const auto own = [&](Operand operand) { return in[operand].data() + step * columns; };
      const auto times = [&](Operand operand) {
        return std::inner_product(s.begin(), s.end(), own(operand), 0.0);
      };
      for (int64_t i = 0; i < columns; ++i) s[i] *= own(decay)[i];
      const double delta = in[beta][step] * (in[v][step * sizes.rows + row] - times(k));
      for (int64_t i = 0; i < columns; ++i) s[i] += delta * own(k)[i];
      write(step * sizes.rows + row, times(q));
    }
  });
}

}  // namespace pippin
