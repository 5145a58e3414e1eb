#pragma once

#include <any>
#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "pippin/function.h"

namespace pippin {

/// One call's arguments, as a graph takes them. It borrows from the arguments.
struct TracedCall {
  explicit TracedCall(std::span<const Argument> arguments);

  std::span<const Argument> arguments;
  std::vector<TensorView> inputs;
  /// Every axis of every argument has a symbol of its own.
  Bindings sizes;
};

/// What a function did with the arguments of one call: a graph, and the conditions under which it
/// would do the same for another call. Once the function has returned, it is immutable.
///
/// An f16 or bf16 array is held as an f32 value that is already rounded. A number is held as a
/// bool, i64 or f64 value, and as a formula for as long as it depends only on sizes.
class Trace : public std::enable_shared_from_this<Trace> {
 public:
  /// Without `symbolic`, the trace holds only for the sizes of this call. If it `borrows`, it
  /// refers to the large arrays that the function captures, and otherwise has copies of them.
  static std::shared_ptr<const Trace> of(const Function::Body& body, const TracedCall& call,
                                         bool symbolic, bool borrows);

  /// Whether the graph computes what the function would for `call`. It doesn't for sizes that some
  /// op rejects: tracing again reports those, from the user's own line.
  bool covers(const TracedCall& call) const;
  const Graph& graph() const { return graph_; }
  bool returns_number(size_t result) const { return returns_number_[result]; }

  /// For a front end to note how the results were nested.
  std::any nesting;
  /// For a front end to keep alive what the trace borrows.
  std::vector<std::any> lenders;
  /// Whether the function differentiated anything.
  bool has_gradients = false;

  // The rest is for the array functions, while the function runs.

  static bool is_running();
  /// This thread's. Throws if there is none.
  static Trace& current();

  Graph& graph() { return graph_; }
  /// The value of each symbol in the call being traced.
  const Bindings& sizes() const { return call_->sizes; }
  /// Throws if `x` belongs to another trace.
  Value value_of(const Array& x) const;
  Array array(Value value, DType dtype) const;
  Array number(Value value) const;
  Array number(const Dim& formula);
  Array constant(const TensorView& elements);
  /// Whether `constant` would refer to these elements rather than copy them.
  bool borrows(const TensorView& elements) const;

  /// Runs `build`, whose nodes make up one op called `name`. An error, or a requirement that this
  /// call doesn't meet, is reported with that name and the operands' actual shapes.
  Array record(std::string_view name, const std::vector<Array>& operands,
               const std::function<Array()>& build);

  /// The number's value in this call, which becomes a condition of the trace.
  template <class T>
  T read(const Array& number) {
    const int64_t bits = guard(number);
    return read_as<T>(number.dtype(), &bits);
  }
  /// The formula of a whole number that depends only on sizes.
  std::optional<Dim> formula_of(const Array& x) const;
  /// The same for any whole number, which is read if it has no formula.
  Dim dim_of(const Array& x);
  Shape shape_of(const std::vector<Array>& sizes);

 private:
  /// The last of `steps` must come out as `bits`.
  struct Guard {
    std::vector<Value> steps;
    int64_t bits;
  };

  int64_t guard(const Array& number);
  Error explained(const Error& error, std::string_view name,
                  const std::vector<Array>& operands) const;

  Graph graph_;
  std::vector<bool> takes_number_;
  std::vector<bool> returns_number_;
  std::map<int, Guard> guards_;  // By the node that is read.

  // Only while the function runs.
  const TracedCall* call_ = nullptr;
  bool borrows_ = false;
  bool in_op_ = false;
  std::map<std::string, Value> formulas_;
  std::map<const void*, Value> constants_;  // By the address that each was copied from.
};

}  // namespace pippin
