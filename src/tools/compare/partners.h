#pragma once

#include <algorithm>
#include <vector>

namespace pippin {

/// For each of `own`, the one of `others` with its name, or null. If the two lists have equally
/// many left over, those go by position.
template <class Own, class Other>
std::vector<const Other*> partners_of(const Own& own, const std::vector<Other>& others) {
  std::vector<const Other*> partners;
  std::vector<const Other*> unpaired;
  for (const Other& other : others) unpaired.push_back(&other);
  for (const auto& item : own) {
    const auto found = std::ranges::find(others, item.name, &Other::name);
    std::erase(unpaired, partners.emplace_back(found == others.end() ? nullptr : &*found));
  }
  if (std::ranges::count(partners, nullptr) != std::ssize(unpaired)) return partners;
  auto next = unpaired.begin();
  for (const Other*& partner : partners) {
    if (!partner) partner = *next++;
  }
  return partners;
}

}  // namespace pippin
