#include "ops/sparse_constant.h"

#include <algorithm>

#include "ops/ranked_bits.h"

namespace pippin {

Value sparse_constant(Graph& graph, DType dtype, const Extents& shape,
                      std::span<const int64_t> places, std::span<const float> values) {
  const Tensor mask(DType::u8, {ceil_div(element_count(shape), 8)});
  std::fill_n(mask.data<uint8_t>(), mask.byte_count(), 0);
  for (const int64_t place : places) mask.data<uint8_t>()[place / 8] |= 1 << place % 8;

  const RankedBits ranks((BitStream(mask)));
  std::vector<float> sums(ranks.ones());
  for (size_t entry = 0; entry < values.size(); ++entry)
    sums[ranks.rank(places[entry])] += values[entry];

  Compressed tensor = Compressed::of(graph.constant(tensor_of(dtype, {ranks.ones()}, sums)));
  tensor.mask = graph.constant(mask);
  tensor.shape = shape;
  return dequantize(tensor);
}

}  // namespace pippin
