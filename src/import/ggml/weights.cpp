#include "import/ggml/weights.h"

namespace pippin::ggml {

Value Weights::stored(const Tensor& tensor, Graph& graph) {
  const Tensor& owner = tensor.owner();
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Storage>& storage = storages_[key_of(owner)];
  if (!storage) storage = Storage::hold({DType::u8, {owner.byte_count()}, owner.data, nullptr});
  return graph.constant({storage, tensor.view()});
}

Value Weights::compressed(const Tensor& tensor, Graph& graph) {
  const std::lock_guard lock(mutex_);
  const auto found = compressed_.try_emplace(key_of(tensor), *tensor.type, tensor.view()).first;
  return found->second.add_to(graph);
}

}  // namespace pippin::ggml
