#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "passes/fuse.h"
#include "runtime/arena.h"
#include "runtime/device.h"

namespace pippin {

/// What `Binder` needs to know of a fused graph, whatever the shapes.
struct Dataflow {
  Dataflow(const Graph& graph, std::span<const Fusion> kernels);

  const Graph& graph;
  /// By node: the output that it is, or -1.
  std::vector<int> output;
  /// By node: a reshape, transpose or concat of it, whose memory it had best be written into.
  std::vector<Value> sink;
  /// By node: the kernel's single op that is the last to need it, and may write over it.
  std::vector<Value> heir;
  /// By input: the last kernel that reads it. Past the end, if an output is a view of it.
  std::vector<int> last_reader;
  /// By node: where a constant lies in the one buffer of a device that has its own copies.
  std::map<int, Layout> moved_constants;
};

/// Gives every value of a fused graph a place, for one call, as a device adds the kernels' steps.
///
/// Views cost nothing, but for a reshape that strides can't express. A kernel writes straight into
/// the output or concat that its result ends up in, unless that would overwrite an input that is
/// still needed. Everything else lives in the arena.
class Binder {
 public:
  /// Makes the step that copies between two places of one shape.
  using Copier = std::function<Step(const Place& from, const Place& to)>;

  Binder(const Dataflow& flow, const Call& call, Copier copier);

  const Bindings& bindings() const { return call_.bindings; }
  Extents shape_of(Value value) const { return evaluate(value.shape(), call_.bindings); }

  /// Starts the next kernel.
  void begin(const Fusion& fusion, const Origins& origins);

  /// What `read` and `write` will return, for a kernel that chooses its method by the layouts.
  Place locate(Value value) { return touch(resolve(value)); }
  Place place_result(Value value, const Axes& order);

  /// Where a value that the kernel reads lies.
  Place read(Value value);
  /// The same, after a copy if need be, with consecutive elements along `axis`.
  Place read_along(Value value, int axis);
  /// The same, dense and in row-major order.
  Place read_dense(Value value);

  /// Where the kernel is to write a value. Its strides may be any, but where there is a choice the
  /// axes lie in memory in `order`, outermost first.
  Place write(Value value, const Axes& order);
  /// The same, dense and in row-major order.
  Place write_dense(Value value);
  /// A dense place for the kernel's single op that starts out with the elements of its first
  /// operand. If nothing else needs those, as with a state's cache, they are not copied.
  Place write_over(Value value);
  /// Whether a place that the kernel writes is also one that it reads, element for element.
  bool writes_in_place() const { return in_place_; }
  /// Arena memory that lasts until the last kernel that reads it: this one, if it holds no value.
  Place allocate(DType dtype, const Extents& shape, const Axes& order);

  /// Notes bytes that the next step reads from memory that is not a value's place.
  void count_traffic(int64_t bytes) { traffic_ += bytes; }
  void add(Step step);
  /// Does nothing if the two are the same.
  void copy(const Place& from, const Place& to);
  /// The whole of a concat: copies the parts that were not written in place.
  void concatenate(Value concat);
  /// The whole of an `Overwrite`.
  void overwrite(Value node);

  /// Copies to the outputs whatever is not there yet, and lays out the arena.
  Schedule finish();

 private:
  Place resolve(Value value);
  Place take_view(Value view, const Place& source);
  Place copied(const Place& place, const Axes& order);
  Place touch(const Place& place);
  std::optional<Place> inherited_place(Value value, const Place& source) const;
  Place output_place(int output) const;
  std::optional<Place> destination(Value value, const Axes& order, int depth);
  Place concat_place(Value concat, const Axes& order, int depth);
  Place part_of(Value concat, const Place& whole, size_t part) const;
  bool lies_on(int output, int input) const;
  bool may_write(int output, bool directly);
  bool reads_only_in_place(int input);
  bool is_overwritten(const Place& place) const;

  const Dataflow& flow_;
  const Call& call_;
  Copier copier_;
  Schedule schedule_;
  std::vector<Lifetime> lifetimes_;  // By buffer.
  std::vector<Place> places_;        // By node.

  int kernel_ = -1;
  const Fusion* fusion_ = nullptr;
  const Origins* origins_ = nullptr;
  bool in_place_ = false;
  int64_t traffic_ = 0;  // The bytes read and written since the last step was added.
};

}  // namespace pippin
