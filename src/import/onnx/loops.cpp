#include "import/onnx/loops.h"

#include "import/activations.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin::importer::onnx {
namespace {

/// Every loop carries these before its own values.
enum Counter : uint8_t { kIndex, kGoesOn, kCounters };

Value may_turn(Value index, Value count, Value condition) {
  const Value has_turns = apply(Fn::less, index, count);
  if (!condition) return has_turns;
  check(condition.dtype() == DType::boolean, "expected the condition to be one bool, but found {}",
        condition.type());
  return apply(Fn::logical_and, has_turns, reshape(condition, {}));
}

/// `next`, in the form in which the loop carries it.
Object conformed(Scope& scope, Object next, const Object& form) {
  check(next.type == form.type && next.is_sequence() == form.is_sequence(),
        "the body turns {} into {}", form.description(), next.description());
  Graph& graph = scope.translation.graph();
  return in_general_form(
      graph, form.is_present ? wrapped(graph, next) : unwrapped(scope.translation, next));
}

/// The types of what a loop carries, which start as exact and loosen until its body keeps to them.
class CarriedTypes {
 public:
  explicit CarriedTypes(const std::vector<Value>& initial) {
    for (const Value value : initial) types_.push_back(value.type());
  }

  const std::vector<Type>& types() const { return types_; }

  void loosen(size_t index, int axis) {
    if (loose_.emplace(index, axis).second) types_[index].shape[axis] = new_size();
  }

  /// Gives each size that `body` changes a symbol of its own. Returns whether there was one.
  bool loosen_for(const Graph& body) {
    const size_t before = loose_.size();
    for (size_t i = 0; i < types_.size(); ++i) {
      const Type& next = body.outputs()[i].value.type();
      check(next.rank() == types_[i].rank(), "the body turns {} into {}", types_[i], next);
      for (int axis = 0; axis < next.rank(); ++axis) {
        if (next.shape[axis] != types_[i].shape[axis]) loosen(i, axis);
      }
    }
    return loose_.size() > before;
  }

 private:
  std::vector<Type> types_;
  std::set<std::pair<size_t, int>> loose_;
};

}  // namespace

Objects repeat(Scope& scope, Bounds bounds, Objects initial,
               const std::function<Turn(Value, const Objects&)>& body) {
  Translation& translation = scope.translation;
  Graph& graph = translation.graph();
  const Value count = bounds.count ? cast(reshape(bounds.count, {}), DType::i64)
                                   : scalar(graph, DType::i64, HUGE_VAL);
  const std::string_view kept_count = scope.keep(count);
  const Value zero = dim_value(graph, 0);
  Objects forms{zero, may_turn(zero, count, bounds.starts)};
  for (Object& object : initial) forms.push_back(in_general_form(graph, std::move(object)));
  const std::vector<Value> first = values_of(forms);

  CarriedTypes carried(first);
  size_t place = 0;
  for (const Object& form : forms) {
    for (size_t part = 0; form.is_sequence() && part < 2; ++part) carried.loosen(place + part, 0);
    place += values_of({form}).size();
  }

  Turn turn;
  bool has_new_ranks = false;
  const auto build = [&](const std::vector<Value>& inputs) {
    const Objects now = objects_like(forms, inputs);
    scope.counters.push_back(scope.keep(inputs[kIndex]));
    turn = body(inputs[kIndex], {now.begin() + kCounters, now.end()});
    scope.counters.pop_back();
    const Value index = inputs[kIndex] + 1;
    Objects next{index, may_turn(index, translation.lookup(kept_count).value, turn.goes_on)};
    for (const Object& object : turn.carried) {
      Object& form = forms[next.size()];
      const int rank =
          joined_rank(form.rank, next.emplace_back(conformed(scope, object, form)).rank);
      has_new_ranks |= std::exchange(form.rank, rank) != rank;
    }
    for (const Object& object : turn.stacked) next.emplace_back(object.tensor());
    return values_of(next);
  };
  Closure closure;
  do {
    has_new_ranks = false;
    closure = translation.in_subgraph(carried.types(), build);
  } while (carried.loosen_for(closure.graph) || has_new_ranks);

  Closure condition = translation.in_subgraph(
      carried.types(),
      [](const std::vector<Value>& inputs) { return std::vector{inputs[kGoesOn]}; });
  forms.insert(forms.end(), turn.stacked.begin(), turn.stacked.end());
  Objects results = objects_like(forms, loop(first, std::move(condition), std::move(closure),
                                             static_cast<int>(turn.stacked.size())));
  results.erase(results.begin(), results.begin() + kCounters);
  // An optional that the body fills is taken to be there afterwards.
  for (size_t i = 0; i < turn.carried.size(); ++i) {
    if (!turn.carried[i].is_present) results[i] = unwrapped(translation, results[i]);
  }
  return results;
}

Objects scan(Scope& scope, const Objects& initial, const Objects& sequences,
             const std::function<Turn(const Objects&, const Objects&)>& body) {
  Graph& graph = scope.translation.graph();
  const Dim steps = sequences.at(0).tensor().dim(0);
  std::vector<std::string_view> keys;
  for (const Object& sequence : sequences) {
    graph.require({sequence.tensor().dim(0), Requirement::Relation::equal, steps,
                   "the inputs differ in their number of steps"});
    keys.push_back(scope.keep(sequence.tensor()));
  }
  Objects results =
      repeat(scope, {dim_value(graph, steps)}, initial, [&](Value index, const Objects& carried) {
        Objects slices;
        for (const std::string_view key : keys) {
          slices.emplace_back(gather(scope.translation.lookup(key).value, index, 0),
                              sequences[slices.size()].type);
        }
        return body(carried, slices);
      });
  for (size_t i = initial.size(); i < results.size(); ++i) {
    Value& stacked = results[i].parts[0];
    Shape shape = stacked.shape();
    shape[0] = steps;
    stacked = reshape(stacked, shape);
  }
  return results;
}

/// After a turn with some `reach`, each element stands for up to twice as many of the input's.
Value cumulate(Scope& scope, Fn fn, Value x, int64_t axis) {
  const Dim length = x.dim(axis);
  Shape along(x.rank() - x.axis(axis), 1);
  along[0] = length;
  const Value one = dim_value(x.graph(), 1);
  return repeat(scope, {}, {x, one},
                [&](Value, const Objects& carried) {
                  const Value totals = carried[0].tensor();
                  const Value reach = carried[1].tensor();
                  const Value earlier = iota(reach.graph(), length) - reach;
                  const Value combined = apply(fn, gather(totals, relu(earlier), axis), totals);
                  return Turn{
                      .carried = {select(reshape(is_below(earlier, 0), along), totals, combined),
                                  reach * 2},
                      .goes_on = apply(Fn::less, reach * 2, dim_value(reach.graph(), length))};
                })[0]
      .tensor();
}

}  // namespace pippin::importer::onnx
