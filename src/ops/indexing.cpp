#include "ops/indexing.h"

#include "ir/typing.h"
#include "ops/movement.h"
#include "ops/sources.h"
#include "ops/views.h"

namespace pippin {
namespace {

/// Each element's own index along the first `count` axes of `shape`, for a value of `rank` axes.
Indices own_indices(Graph& graph, const Shape& shape, int64_t count, int rank) {
  Indices indices;
  for (int axis = 0; axis < count; ++axis) {
    Shape column(rank - axis, 1);
    column[0] = shape[axis];
    indices.push_back(reshape(iota(graph, shape[axis]), column));
  }
  return indices;
}

/// `x` with the indexed axes merged into one, and the indices into that axis.
std::pair<Value, Value> flattened(Value x, const Indices& indices, Negative negative) {
  check(std::ssize(indices) <= x.rank(), "there are indices for {} axes of {}", indices.size(),
        x.type());
  const auto rest = x.shape().begin() + std::ssize(indices);
  const Shape indexed(x.shape().begin(), rest);
  Shape shape{element_count(indexed)};
  shape.insert(shape.end(), rest, x.shape().end());
  return {reshape(x, shape), flat_index(indices, indexed, negative)};
}

}  // namespace

Type FlatIndex::infer(const Typing& in) const {
  in.require(in.size() == sizes.size(), "expected an index for each axis");
  Type result{DType::i64, {}};
  for (size_t i = 0; i < in.size(); ++i) {
    in.require(is_integer(in[i].dtype), "the indices are not integers");
    result.shape = in.broadcast(result.shape, in[i].shape);
  }
  return result;
}

void FlatIndex::evaluate(const Evaluation& e) const {
  const Extents lengths = pippin::evaluate(sizes, e.bindings);
  element_count(lengths);
  for_each_index(e.result.shape, [&](const Extents& index) {
    int64_t flat = 0;
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
      const TensorView& given = e.operands[axis];
      const int64_t at =
          offset_of(index, broadcast_strides(given.shape, given.strides, e.result.shape));
      flat = flat * lengths[axis] +
             (given.dtype == DType::u64
                  ? position(load_unaligned<uint64_t>(given.data, at), lengths[axis])
                  : position(read_as<int64_t>(given.dtype, given.data, at), lengths[axis]));
    }
    store_unaligned(e.result.data, offset_of(index, e.result.strides), flat);
  });
}

Type Scatter::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "the updates do not fit the indices";
  const Type picked = Gather{axis}.infer(in);
  in.require(in[2].dtype == picked.dtype, "the element types differ");
  in.require(mode == Update::replace || info(combiner(mode)).accepts(picked.dtype),
             "expected integers, f32 or f64");
  in.require(in[2].rank() == picked.rank(), kMismatch);
  for (int a = 0; a < picked.rank(); ++a) {
    in.require_equal(in[2].shape[a], picked.shape[a], kMismatch);
  }
  return in[0];
}

void Scatter::evaluate(const Evaluation& e) const {
  const TensorView& indices = e.operands[1];
  const TensorView& updates = e.operands[2];
  const TensorView& y = e.result;
  copy_elements(e.operands[0], y);
  for_each_index(updates.shape, [&](const Extents& index) {
    const Extents which(std::span(index.begin() + axis, indices.rank()));
    Extents target = leading(index, axis);
    target.push_back(Gather::position(indices.dtype, indices.data,
                                      offset_of(which, indices.strides), y.shape[axis]));
    for (const int64_t rest : trailing(index, axis + indices.rank())) target.push_back(rest);

    const int64_t from = offset_of(index, updates.strides);
    const int64_t to = offset_of(target, y.strides);
    visit_exact(y.dtype, [&]<class T>(T) {
      T value = read_as<T>(y.dtype, updates.data, from);
      if (mode != Update::replace) {
        value = compute(combiner(mode), read_as<T>(y.dtype, y.data, to), value);
      }
      write_as(y.dtype, y.data, to, value);
    });
  });
}

Value flat_index(const Indices& indices, const Shape& sizes, Negative negative) {
  check(!indices.empty(), "expected indices for at least one axis");
  return indices[0].graph().add(FlatIndex{sizes, negative}, indices);
}

Value scatter(Value x, Value indices, Value updates, int64_t axis, Update mode) {
  return x.graph().add(Scatter{x.axis(axis), mode}, {x, indices, updates});
}

Value gather_at(Value x, const Indices& indices, Negative negative) {
  const auto [rows, positions] = flattened(x, indices, negative);
  return gather(rows, positions, 0);
}

Value scatter_at(Value x, const Indices& indices, Value updates, Update mode, Negative negative) {
  const auto [rows, positions] = flattened(x, indices, negative);
  return reshape(scatter(rows, positions, updates, 0, mode), x.shape());
}

Indices along_axis(Value x, Value indices, int64_t axis) {
  check(indices.rank() == x.rank(), "the indices {} do not have the rank of {}", indices.type(),
        x.type());
  Indices all = own_indices(x.graph(), indices.shape(), x.rank(), x.rank());
  all[x.axis(axis)] = indices;
  return all;
}

Indices as_tuples(Value indices, int64_t batch_rank) {
  check(batch_rank >= 0 && batch_rank < indices.rank(),
        "the indices {} cannot have {} batch axes and an axis of tuples", indices.type(),
        batch_rank);
  const Dim& length = indices.dim(-1);
  check(length.is_constant() && length.value() <= int64_t{kMaxRank},
        "the last axis of the indices {} is not a fixed number of axes", indices.type());
  Indices all = own_indices(indices.graph(), indices.shape(), batch_rank, indices.rank() - 1);
  for (int64_t i = 0; i < length.value(); ++i) {
    all.push_back(squeeze(narrow(indices, -1, i, 1), {-1}));
  }
  return all;
}

Indices in_batches(Value x, Value indices, int64_t axis, int64_t batch_rank) {
  const int chosen = x.axis(axis);
  check(batch_rank >= 0 && batch_rank <= std::min(chosen, indices.rank()),
        "there cannot be {} batch axes, for axis {} and the indices {}", batch_rank, chosen,
        indices.type());
  Shape spread = indices.shape();
  spread.insert(spread.begin() + batch_rank, chosen - batch_rank, 1);
  Indices all = own_indices(x.graph(), x.shape(), chosen, static_cast<int>(spread.size()));
  all.push_back(reshape(indices, spread));
  return all;
}

}  // namespace pippin
