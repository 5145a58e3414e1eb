#pragma once

// The GPU's kernels. Each `lower_` function adds the text for one fusion to a unit, and returns
// what binds it. The text depends on types, ranks and a few sizes that the graph fixes, but never
// on those of a call, nor on strides.

#include <algorithm>
#include <functional>
#include <optional>

#include "devices/gpu/retype.h"
#include "devices/gpu/scalars.h"
#include "devices/gpu/space.h"

namespace pippin::gpu {

/// It refers to the fusion that it was made for.
using Bind = std::function<void(ScriptWriter&)>;

Bind lower_elementwise(const Fusion& fusion, Unit& unit);
Bind lower_rows(const Fusion& fusion, Unit& unit);
Bind lower_product(const Fusion& fusion, Unit& unit);
Bind lower_attention(const Fusion& fusion, Unit& unit);
Bind lower_pool(const Fusion& fusion, Unit& unit);
Bind lower_gather(const Fusion& fusion, Unit& unit);
Bind lower_flat_index(const Fusion& fusion, Unit& unit);
Bind lower_scatter(const Fusion& fusion, Unit& unit);
Bind lower_argsort(const Fusion& fusion, Unit& unit);
Bind lower_cumsum(const Fusion& fusion, Unit& unit);
Bind lower_recurrent(const Fusion& fusion, Unit& unit);
Bind lower_delta_rule(const Fusion& fusion, Unit& unit);
Bind lower_suppress(const Fusion& fusion, Unit& unit);
Bind lower_iota(const Fusion& fusion, Unit& unit);
Bind lower_uniform(const Fusion& fusion, Unit& unit);
Bind lower_dequantize(const Fusion& fusion, Unit& unit);
Bind lower_extract(const Fusion& fusion, Unit& unit);

/// A row program recomputes a value wherever it is needed. This is false if that multiplies its
/// text beyond reason.
bool is_short_enough(const Fusion& rows);

inline bool has_fixed_sizes(Value node) {
  return std::ranges::all_of(node->operands,
                             [](Value x) { return static_extents(x.shape()).has_value(); });
}

/// How many elements a thread takes at once, so that its accesses are of 16 bytes.
int lanes_for(std::span<const Value> loads, std::span<const Value> stores);
/// Whether a place can be accessed `lanes` elements at a time, given its other axes' strides.
bool is_packable(const ScriptWriter& writer, const Place& place, const Extents& strides, int lanes);

/// A program of elementwise ops, as two kernels. One takes packs of elements, with 32-bit indices.
/// The other takes any layout.
class ElementwiseKernel {
 public:
  ElementwiseKernel(Unit& unit, std::span<const Value> loads, std::span<const Value> body,
                    std::span<const Value> stores);

  /// `places` has the loads and then the stores, all of one shape.
  void launch(ScriptWriter& writer, std::vector<Place> places) const;

 private:
  size_t rank_;
  std::vector<bool> may_repeat_;  // By load.
  int64_t operations_;
  int lanes_;
  Entry general_;
  Entry packed_;
};

}  // namespace pippin::gpu
