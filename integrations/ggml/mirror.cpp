#include "mirror.h"

#include <ggml-impl.h>

#include <algorithm>
#include <span>

#include "buffers.h"

namespace pippin::ggml {
namespace {

const ggml_tensor& owner_of(const ggml_tensor& tensor) {
  return tensor.view_src ? *tensor.view_src : tensor;
}

bool is_to_run(const ggml_tensor& node) {
  return computes(node) && (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
}

bool overlap(const ggml_tensor& a, const ggml_tensor& b) {
  const auto reaches = [](const ggml_tensor& x, const ggml_tensor& y) {
    return std::greater<const void*>()(static_cast<const char*>(x.data) + ggml_nbytes(&x), y.data);
  };
  return reaches(a, b) && reaches(b, a);
}

/// Whether ggml has given some of a tensor's memory to another of these.
bool shares_memory(const ggml_tensor& tensor, std::span<const ggml_tensor* const> others) {
  return std::ranges::any_of(others, [&](const ggml_tensor* other) {
    return other != &tensor && !other->view_src && other->buffer == tensor.buffer &&
           overlap(tensor, *other);
  });
}

/// The owners of what may be read once this graph has run. It can be a part of the one whose uses
/// ggml has counted.
std::set<const ggml_tensor*> read_later(const ggml_cgraph& graph,
                                        std::span<const ggml_tensor* const> tensors) {
  std::unordered_map<const ggml_tensor*, int> uses;
  for (const ggml_tensor* node : std::span(graph.nodes, graph.n_nodes)) {
    for (const ggml_tensor* source : node->src) ++uses[source];
  }
  std::set<const ggml_tensor*> owners;
  for (int i = 0; i < graph.n_nodes; ++i) {
    const ggml_tensor& node = *graph.nodes[i];
    // A cast is one of its own sources.
    const bool is_unused = uses[&node] == std::ranges::count(node.src, &node);
    const bool is_output = (node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0 || is_unused;
    // Back ends that fuse the choice of experts still write it, and ggml's tester reads it.
    const bool is_choice = node.op == GGML_OP_ARGSORT && !shares_memory(node, tensors);
    if (is_output || is_choice || uses[&node] != ggml_node_get_use_count(&graph, i))
      owners.insert(&owner_of(node));
  }
  // The scheduler makes a view without a number to stop at a node for a callback. That may look at
  // the node's sources too, as llama-imatrix's does.
  if (graph.size == 0 && graph.uid == 0 && graph.n_nodes > 0) {
    const ggml_tensor& last = *graph.nodes[graph.n_nodes - 1];
    for (const ggml_tensor* source : last.src) {
      if (source && !overlap(owner_of(*source), last)) owners.insert(&owner_of(*source));
    }
  }
  return owners;
}

}  // namespace

bool computes(const ggml_tensor& tensor) {
  return !ggml_op_is_empty(tensor.op) && !ggml_is_empty(&tensor);
}

Mirror::Mirror(const ggml_tensor& node) { add_node(node); }

Mirror::Mirror(const ggml_cgraph& graph) {
  for (const ggml_tensor* node : std::span(graph.nodes, graph.n_nodes)) {
    if (is_to_run(*node)) add_node(*node);
  }
  find_temporaries(graph);
  find_weights();
}

bool Mirror::has_effect() const {
  return std::ranges::any_of(written_, [&](int64_t i) { return !tensors_[i].is_temporary; });
}

int64_t Mirror::index_of(const ggml_tensor* tensor) {
  if (!tensor) return -1;
  if (const auto found = indices_.find(tensor); found != indices_.end()) return found->second;
  const int64_t owner = index_of(tensor->view_src);
  Tensor& copy = tensors_.emplace_back();
  copy.type = &ElementType::named(ggml_type_name(tensor->type));
  std::ranges::copy(tensor->ne, copy.ne.begin());
  std::ranges::copy(tensor->nb, copy.nb.begin());
  copy.view_src = owner < 0 ? nullptr : &tensors_[owner];
  copy.view_offs = owner < 0 ? 0 : static_cast<int64_t>(tensor->view_offs);
  copy.data = static_cast<std::byte*>(tensor->data);
  note(Entry::tensor, {tensor->type, owner, copy.view_offs});
  append(copy.ne);
  append(copy.nb);
  originals_.push_back(tensor);
  return indices_[tensor] = std::ssize(tensors_) - 1;
}

void Mirror::add_node(const ggml_tensor& node) {
  std::array<int64_t, GGML_MAX_SRC> sources{};
  for (size_t i = 0; i < sources.size(); ++i) sources[i] = index_of(node.src[i]);
  const int64_t index = index_of(&node);
  Tensor& copy = tensors_[index];
  copy.op = ggml_op_desc(&node);
  static_assert(sizeof(copy.op_params) == sizeof(node.op_params));
  std::ranges::copy(node.op_params, copy.op_params.begin());
  for (const int64_t source : sources) copy.src.push_back(source < 0 ? nullptr : &tensors_[source]);
  note(Entry::node, {index, node.op});
  append(sources);
  append(copy.op_params);
  nodes_.push_back(&copy);
  written_.insert(index_of(&owner_of(node)));
}

// ggml gives a result's memory to another once its last reader has run, so only what outlives this
// graph may be written.
void Mirror::find_temporaries(const ggml_cgraph& graph) {
  const std::set<const ggml_tensor*> outliving = read_later(graph, originals_);
  for (const int64_t i : written_) {
    // Of what is only updated here, the uses in other parts are unknown. But it too may be gone.
    Tensor& copy = tensors_[i];
    copy.is_temporary = copy.op.empty()
                            ? shares_memory(*originals_[i], std::span(originals_).subspan(i))
                            : !outliving.contains(originals_[i]);
    if (copy.is_temporary) note(Entry::temporary, {i});
  }
}

void Mirror::find_weights() {
  for (int64_t i = 0; i < std::ssize(tensors_); ++i) {
    Tensor& copy = tensors_[i];
    const std::shared_ptr<Weights> weights = weights_of(*originals_[i]);
    if (!weights) continue;
    if (written_.contains(i)) {
      written_weights_.push_back(originals_[i]);
      continue;
    }
    copy.weights = weights.get();
    weights_.insert(weights);
    note(Entry::weights, {i, reinterpret_cast<intptr_t>(copy.data)});
  }
}

}  // namespace pippin::ggml
