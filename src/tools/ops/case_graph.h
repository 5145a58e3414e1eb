#pragma once

// A case as ggml's tensors, laid out as `test-backend-ops` lays them out.

#include <deque>
#include <map>
#include <memory>

#include "import/ggml/tensor.h"
#include "tools/ops/case_table.h"

namespace pippin {

/// What a leaf is filled with. A block type gets random codes and moderate scales, whatever it
/// says.
struct Fill {
  enum class Kind : uint8_t {
    uniform,           ///< From `low` to `high`.
    all_scales,        ///< The same, but many are far nearer to zero, and some are whole or halves.
    mask,              ///< The same, but a quarter are -∞, though never the first of a row.
    indices,           ///< Below `high`.
    distinct_indices,  ///< No row repeats one.
  };

  Kind kind = Kind::uniform;
  double low = -1;
  double high = 1;
};

/// How near a result must be to the reference's.
enum class Agreement : uint8_t {
  exact,
  pointwise,  ///< An error is relative to the element's size, plus one.
  overall,    ///< Terms may cancel, so the root mean square of the result takes the place of one.
};

/// Its tensors have no data yet. They point at one another, so it can't be copied.
struct CaseGraph {
  using Ref = const ggml::Tensor*;

  CaseGraph() = default;
  CaseGraph(const CaseGraph&) = delete;

  Ref leaf(const ggml::ElementType& type, const ggml::PerAxis& ne, Fill fill = {});
  /// A corner of `whole`, which must have room for it, or a box that is `offset` bytes further on.
  Ref view(Ref whole, const ggml::PerAxis& ne, int64_t offset = 0);
  /// Axis `i` becomes axis `axes[i]`.
  Ref permute(Ref x, const ggml::PerAxis& axes);

  Ref node(const ggml::ElementType& type, const ggml::PerAxis& ne, std::vector<Ref> src,
           const std::vector<int64_t>& params = {});
  /// A node that writes into `target`.
  Ref node_into(Ref target, std::vector<Ref> src, const std::vector<int64_t>& params = {});
  /// A node with the type and the sizes of `x`, and perhaps its memory.
  Ref node_like(Ref x, bool is_in_place, const std::vector<Ref>& src,
                const std::vector<int64_t>& params) {
    return is_in_place ? node_into(x, src, params) : node(*x->type, x->ne, src, params);
  }

  /// The owner of what the last node writes.
  const ggml::Tensor& result() const { return nodes.back()->owner(); }

  std::string op;  ///< Of the nodes that are added from now on.
  std::deque<ggml::Tensor> tensors;
  std::vector<Ref> nodes;
  std::map<Ref, Fill> fills;  ///< For each leaf.
  /// A leaf that a model would hold as weights. The case is tested both ways.
  Ref weights = nullptr;
  Agreement agreement = Agreement::pointwise;
};

/// Null for an op that Pippin lacks. Throws if the case can't be read, or if ggml would reject it.
std::unique_ptr<CaseGraph> build_case(const OpCase& op_case);

}  // namespace pippin
