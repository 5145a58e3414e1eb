#include "ops/weight_gradient.h"

#include "ir/typing.h"
#include "ops/axes.h"
#include "ops/ops.h"

namespace pippin {

Attributes WeightGradient::attributes() {
  Attributes all = forward.attributes();
  all.push_back({"weights", &weights});
  return all;
}

Type WeightGradient::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "the gradient does not fit the conv";
  // The forward conv's own rule checks the rest, on stand-ins in a graph that is thrown away.
  Graph scrap;
  const DType dtype = in.float_dtype();
  const Value y = conv(scrap.input("x", in[0]), scrap.input("w", {dtype, weights}), forward);
  for (const Requirement& fact : scrap.requirements()) {
    const bool is_equal = fact.relation == Requirement::Relation::equal;
    is_equal ? in.require_equal(fact.left, fact.right, kMismatch)
             : in.require_at_most(fact.left, fact.right, kMismatch);
  }
  in.require(in[1].rank() == y.rank(), kMismatch);
  for (int a = 0; a < y.rank(); ++a) in.require_equal(in[1].shape[a], y.dim(a), kMismatch);
  return {dtype, weights};
}

// A convolution of the input, whose window is the whole of `dy` and whose channels are the batch.
// The input's own channels become one more spatial axis, so that all of the weights for an output
// channel are the pixels of one image: to a device, the rows of one large product.
Value WeightGradient::decompose(std::span<const Value> in) const {
  const Value x = in[0];
  const Value dy = in[1];
  const auto& [given, groups] = forward;
  const int axes = x.rank() - 2;
  Shape grouped = x.shape();
  grouped[1] = weights[1];
  grouped.insert(grouped.begin() + 1, groups);
  // It is padded as [channels, spatial axes..., groups, batch], to lie in memory as a conv likes.
  Value image = move_axis(move_axis(reshape(x, grouped), 1, -1), 0, -1);

  Sliding sliding{{1}, {1}, Shape(axes + 1), Shape(axes + 1)};
  for (int a = 0; a < axes; ++a) {
    const Dim reach = (dy.dim(a + 2) - 1) * given.strides[a] + given.extent(a, weights[a + 2]);
    image = pad(image, a + 1, given.before[a], given.after[a], scalar_like(x, 0));
    image = narrow(image, a + 1, 0, reach);
    sliding.strides.push_back(given.dilations[a]);
    sliding.dilations.push_back(given.strides[a]);
  }
  Shape merged{1};
  merged.insert(merged.end(), image.shape().begin(), image.shape().end() - 2);
  merged.push_back(x.dim(0) * groups);
  image = move_axis(reshape(image, merged), -1, 1);
  return reshape(conv(image, unsqueeze(move_axis(dy, 0, 1), {2}), {sliding, groups}), weights);
}

}  // namespace pippin
