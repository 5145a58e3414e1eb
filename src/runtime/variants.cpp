#include "runtime/variants.h"

#include <algorithm>

namespace pippin {
namespace {

/// Each holds an arena. Their packed weights are shared.
constexpr size_t kMaxVariants = 16;

}  // namespace

std::shared_ptr<const Executable> Variants::suited_to(std::span<const TensorView> inputs) const {
  const std::string key = model_->key_of(inputs);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = std::ranges::find(recent_, key, &Entry::key); found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
      return found->executable;
    }
  }
  const auto variant =
      std::make_shared<const Executable>("", model_->import_for(inputs), targets_, options_);
  if (!std::ranges::equal(variant->outputs, model_->outputs, {}, &TensorSpec::name,
                          &TensorSpec::name)) {
    throw Error("an output is a sequence or an optional, but is not declared as one",
                "declare the types of the outputs");
  }
  std::list<Entry> dropped;  // Freeing one is slow, so it outlives the lock.
  const std::lock_guard lock(mutex_);
  recent_.push_front({key, variant});
  if (recent_.size() > kMaxVariants) dropped.splice(dropped.end(), recent_, --recent_.end());
  return variant;
}

void Variants::clear() const {
  std::list<Entry> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(recent_);
}

}  // namespace pippin
