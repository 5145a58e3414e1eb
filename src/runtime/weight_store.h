#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/type.h"

namespace pippin {

/// A constant that a device wants in a layout of its own.
struct PackRequest {
  Literal source;
  std::string layout;  ///< Names the packing. Equal names must mean equal results.
  int64_t bytes;
  std::function<void(std::byte*)> pack;
  /// Other constants that go into the result, such as a table or scales. They count as its source.
  std::vector<Literal> companions{};
};

/// Returns the packed form of each request, from the process's one store. An entry is keyed by the
/// source's storage, its version, the view of it and the layout, and lives for as long as someone
/// holds it: models loaded from one file share their weights. The source's pages are released as
/// each is packed.
std::vector<std::shared_ptr<const std::byte>> packed_weights(std::span<const PackRequest> requests);

}  // namespace pippin
