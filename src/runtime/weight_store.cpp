#include "runtime/weight_store.h"

#include <map>
#include <mutex>

#include "base/fork.h"
#include "base/memory.h"

namespace pippin {
namespace {

using Packed = std::shared_ptr<const std::byte>;

std::string key_of(const Literal& source) {
  const auto& [storage, view] = source;
  const int64_t offset = static_cast<const std::byte*>(view.data) - storage->bytes().data();
  return text("{} +{} {}{}{} ", joined(storage->identity()), offset, view.dtype, view.shape,
              view.strides);
}

std::string key_of(const PackRequest& request) {
  std::string key = key_of(request.source);
  for (const Literal& companion : request.companions) key += key_of(companion);
  return key + request.layout;
}

void release(const Literal& source) {
  const auto& [storage, view] = source;
  const Range elements = reach(view.shape, view.strides);
  const auto* origin = static_cast<const std::byte*>(view.data);
  storage->release(
      {origin + elements.begin * size_of(view.dtype), origin + elements.end * size_of(view.dtype)});
}

class Store {
 public:
  Packed find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.lock();
  }

  void add(const std::string& key, const Packed& packed) {
    const std::lock_guard lock(mutex_);
    entries_[key] = packed;
  }

  void forget_expired() {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  }

 private:
  ForkSafeMutex mutex_;
  std::map<std::string, std::weak_ptr<const std::byte>> entries_;
};

}  // namespace

std::vector<Packed> packed_weights(std::span<const PackRequest> requests) {
  Store& store = once([] { return Store(); });
  store.forget_expired();

  // What is missing shares one block, so that small weights get huge pages too.
  std::vector<Packed> results;
  std::map<std::string, int64_t> offsets;
  int64_t total = 0;
  for (const PackRequest& request : requests) {
    results.push_back(store.find(key_of(request)));
    if (results.back() || !offsets.emplace(key_of(request), total).second) continue;
    total = checked_add(total, round_up(request.bytes, kCacheLine));
  }

  const std::shared_ptr<std::byte> block = allocate(total);
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::string key = key_of(requests[i]);
    if (!results[i]) results[i] = store.find(key);  // An earlier request may have been the same.
    if (results[i]) continue;
    std::byte* start = block.get() + offsets.at(key);
    requests[i].pack(start);
    release(requests[i].source);
    for (const Literal& companion : requests[i].companions) release(companion);
    results[i] = Packed(block, start);
    store.add(key, results[i]);
  }
  return results;
}

}  // namespace pippin
