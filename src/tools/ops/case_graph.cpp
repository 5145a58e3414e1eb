#include "tools/ops/case_graph.h"

#include <algorithm>

namespace pippin {
namespace {

ggml::Tensor view_of(const ggml::Tensor& x) {
  return {.type = x.type, .ne = x.ne, .nb = x.nb, .view_src = &x.owner(), .view_offs = x.view_offs};
}

CaseGraph::Ref add_node(CaseGraph& graph, ggml::Tensor node, std::vector<CaseGraph::Ref> src,
                        const std::vector<int64_t>& params) {
  node.op = graph.op;
  node.src = std::move(src);
  std::ranges::copy(params, node.op_params.begin());
  return graph.nodes.emplace_back(&graph.tensors.emplace_back(std::move(node)));
}

}  // namespace

CaseGraph::Ref CaseGraph::leaf(const ggml::ElementType& type, const ggml::PerAxis& ne, Fill fill) {
  const Ref added = &tensors.emplace_back(ggml::Tensor::dense(type, ne));
  fills[added] = fill;
  return added;
}

CaseGraph::Ref CaseGraph::view(Ref whole, const ggml::PerAxis& ne, int64_t offset) {
  ggml::Tensor part = view_of(*whole);
  part.ne = ne;
  part.view_offs += offset;
  const auto fits = [](int64_t size, int64_t room) { return size >= 0 && size <= room; };
  check(std::ranges::equal(ne, whole->ne, fits) && ne[0] % part.type->block_size == 0,
        "a view of [{}] does not fit {} [{}]", joined(ne), part.type->name, joined(whole->ne));
  return &tensors.emplace_back(part);
}

CaseGraph::Ref CaseGraph::permute(Ref x, const ggml::PerAxis& axes) {
  check(std::ranges::is_permutation(axes, ggml::PerAxis{0, 1, 2, 3}), "[{}] is not a permutation",
        joined(axes));
  ggml::Tensor turned = view_of(*x);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    turned.ne[axes[axis]] = x->ne[axis];
    turned.nb[axes[axis]] = x->nb[axis];
  }
  return &tensors.emplace_back(turned);
}

CaseGraph::Ref CaseGraph::node(const ggml::ElementType& type, const ggml::PerAxis& ne,
                               std::vector<Ref> src, const std::vector<int64_t>& params) {
  return add_node(*this, ggml::Tensor::dense(type, ne), std::move(src), params);
}

CaseGraph::Ref CaseGraph::node_into(Ref target, std::vector<Ref> src,
                                    const std::vector<int64_t>& params) {
  return add_node(*this, view_of(*target), std::move(src), params);
}

}  // namespace pippin
