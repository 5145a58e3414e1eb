#pragma once

// A graph bound to one set of shapes and strides: a flat list of steps over numbered buffers.

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace pippin {

struct Buffer {
  enum class Kind : uint8_t { input, output, arena, constant };

  Kind kind;
  int64_t index = 0;  ///< Which input or output; for the arena, the offset in bytes.
  const void* constant = nullptr;
};

/// Where a value's elements lie.
struct Place {
  int buffer = -1;
  DType dtype = DType::f32;
  Layout layout;

  const Extents& shape() const { return layout.shape; }
  const Extents& strides() const { return layout.strides; }
  int64_t byte_count() const { return element_count(shape()) * size_of(dtype); }
  /// The elements, less those that a stride of zero repeats.
  int64_t distinct_count() const {
    int64_t count = 1;
    for (size_t axis = 0; axis < shape().size(); ++axis) {
      count *= strides()[axis] == 0 ? std::min<int64_t>(shape()[axis], 1) : shape()[axis];
    }
    return count;
  }
  /// The same elements, with the axes in another order.
  Place transposed(const Axes& order) const {
    return {buffer, dtype, {permuted(shape(), order), permuted(strides(), order), layout.offset}};
  }
};

/// The first element of a place.
struct Address {
  Address() = default;
  Address(const Place& place)
      : buffer(place.buffer), bytes(place.layout.offset * size_of(place.dtype)) {}

  int buffer = -1;
  int64_t bytes = 0;
};

/// What devices keep from one run of a session to the next, each under a key of its own.
using Workspaces = std::map<const void*, std::shared_ptr<void>>;

/// The memory of one run.
struct Frame {
  std::span<const Buffer> buffers;
  std::span<const TensorView> inputs;
  std::span<const TensorView> outputs;
  std::byte* arena;
  std::byte* scratch;  ///< For the running step's own use.
  Workspaces* workspaces = nullptr;
  /// Whether each step must finish its own work before it returns, rather than queue it.
  bool is_timed = false;

  std::byte* at(Address address) const {
    const Buffer& buffer = buffers[address.buffer];
    const void* base = buffer.kind == Buffer::Kind::arena    ? arena + buffer.index
                       : buffer.kind == Buffer::Kind::input  ? inputs[buffer.index].data
                       : buffer.kind == Buffer::Kind::output ? outputs[buffer.index].data
                                                             : buffer.constant;
    return static_cast<std::byte*>(const_cast<void*>(base)) + address.bytes;
  }
  float* floats(Address address) const { return reinterpret_cast<float*>(at(address)); }
  TensorView view(const Place& place) const {
    return {at(place), place.dtype, place.shape(), place.strides()};
  }
};

struct Step {
  std::string_view kernel;
  std::function<void(const Frame&)> run;
  int64_t scratch_bytes = 0;
  int64_t flops = 0;
  int64_t bytes = 0;  ///< Read and written, counting each element once.
  /// The source ops that it works for. They belong to the compiled graph.
  const Origins* origins = nullptr;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;
};

}  // namespace pippin
