#include "ops/suppression.h"

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/views.h"

namespace pippin {

Type Suppress::infer(const Typing& in) const {
  constexpr std::string_view kMismatch =
      "expected four coordinates, a score and a class for each box";
  using enum DType;
  in.require(in[0].dtype == f32 && in[1].dtype == f32 && in[2].dtype == i64 && in[3] == Type{},
             "expected boxes, scores and one threshold in f32, and classes in i64");
  const int rank = in[1].rank();
  in.require(rank > 0 && in[0].rank() == rank + 1 && in[2].rank() == rank, kMismatch);
  in.require_equal(in[0].shape.back(), 4, kMismatch);
  for (int axis = 0; axis < rank; ++axis) {
    for (const size_t i : {0, 2}) in.require_equal(in[i].shape[axis], in[1].shape[axis], kMismatch);
  }
  in.require_at_most(0, count, "a negative number of boxes is asked for");
  Type result{i64, in[1].shape};
  result.shape.back() = count;
  return result;
}

void Suppress::evaluate(const Evaluation& e) const {
  const TensorView& corners = e.operands[0];
  const size_t axis = e.result.rank() - 1;
  const auto threshold = load_unaligned<float>(e.operands[3].data);
  for_each_index(leading(e.result.shape, -1), [&](const Extents& image) {
    const auto line = [&](const TensorView& view) {
      return view_at(view,
                     {{view.shape[axis]}, {view.strides[axis]}, offset_of(image, view.strides)});
    };
    const auto box = [&](int64_t i) {
      const TensorView first = view_at(line(corners), {{}, {}, i * corners.strides[axis]});
      return Box::at(first.data, corners.strides.back());
    };
    const auto scores = elements_of<double>(line(e.operands[1]));
    const auto classes = elements_of<int64_t>(line(e.operands[2]));

    std::vector<int64_t> ranking;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!std::isnan(scores[i])) ranking.push_back(i);
    }
    std::stable_sort(ranking.begin(), ranking.end(),
                     [&](int64_t i, int64_t j) { return scores[i] > scores[j]; });

    std::vector<int64_t> taken;
    for (const int64_t i : ranking) {
      if (std::ssize(taken) == e.result.shape.back()) break;
      const auto suppresses = [&](int64_t j) {
        return classes[i] == classes[j] && box(i).overlap(box(j)) > threshold;
      };
      if (std::none_of(taken.begin(), taken.end(), suppresses)) taken.push_back(i);
    }
    taken.resize(e.result.shape.back(), -1);
    copy_elements({taken.data(), DType::i64, {std::ssize(taken)}}, line(e.result));
  });
}

Value non_maximum_suppression(Value boxes, Value scores, const Suppression& how) {
  Graph& graph = boxes.graph();
  const auto real = [](Value x) { return cast(x, DType::f32); };
  const std::vector<Value> pairs = split(real(boxes), -1, {2, 2});
  const Value reach = pairs[1] * 0.5;
  const Value corners = concat({pairs[0] - reach, pairs[0] + reach}, -1);

  Value best = reduce(Reduction::max, real(scores), {-1}, KeepDims::no);
  if (how.score_threshold) {
    const Value counts = apply(Fn::less_equal, real(how.score_threshold), best);
    best = select(counts, best, scalar_like(best, std::numeric_limits<double>::quiet_NaN()));
  }
  const Value classes = how.per_class ? argmax(real(scores), -1, KeepDims::no)
                                      : broadcast_to(scalar(graph, DType::i64, 0), best.shape());
  return graph.add(Suppress{how.count},
                   {corners, best, classes, reshape(real(how.iou_threshold), {})});
}

Value chosen_rows(Value rows, Value positions) {
  const Value padded = pad(rows, -2, 0, 1, scalar_like(rows, 0));  // -1 picks the last.
  return gather_at(padded, in_batches(padded, positions, -2, positions.rank() - 1));
}

}  // namespace pippin
