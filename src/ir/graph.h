#pragma once

#include <array>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ir/op.h"

namespace pippin {

struct Node;

/// An op of the user's model, in the user's words.
struct SourceOp {
  std::string type;
  std::string name;
  /// Set if the model declares its result as f16 or bf16, so that a device may store it so.
  std::optional<DType> narrow{};
};
/// The source ops that a node stands for. The first is the one whose result it holds.
using Origins = std::vector<std::shared_ptr<const SourceOp>>;

/// `Conv "stem"`, or nothing for a node without an origin.
std::string describe(const Origins& origins);

/// A handle on the result of a node. It may be null, and lives as long as the node's graph.
class Value {
 public:
  Value() = default;
  Value(const Node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_; }
  const Node& operator*() const { return *node_; }
  friend bool operator==(Value, Value) = default;

  Graph& graph() const;
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// Checks an axis, which counts from the end if negative, and returns it counted from the start.
  int axis(int64_t axis) const;
  const Dim& dim(int64_t index) const { return shape()[axis(index)]; }

  /// The op that made this value, if it is a `T`.
  template <OpStruct T>
  const T* as() const;
  Value operand(size_t index) const;

 private:
  const Node* node_ = nullptr;
};

struct Node {
  Graph* graph;
  int id;  ///< Its place in the graph. Operands come first.
  Op op;
  std::vector<Value> operands;
  Type type;
  Origins origins;
};

inline Graph& Value::graph() const { return *node_->graph; }
inline const Type& Value::type() const { return node_->type; }
inline Value Value::operand(size_t index) const { return node_->operands[index]; }
template <OpStruct T>
const T* Value::as() const {
  return node_ ? node_->op.as<T>() : nullptr;
}

/// A fact about sizes that the graph needs and that could not be proved, so bind checks it.
struct Requirement {
  enum class Relation : uint8_t { equal, at_most, broadcasts_to };
  static constexpr std::array<std::string_view, 3> kSigns = {"==", "<=", "~>"};

  Dim left;
  Relation relation;
  Dim right;
  std::string message;  ///< What is wrong if it doesn't hold.
  Origins origins{};

  /// Throws unless it holds for these sizes.
  void enforce(const Bindings& bindings) const;
};

/// The caller's value. A size that is a new symbol gives that symbol its value. Only in a subgraph
/// or a stage, which know the symbols around them, can a size be a formula.
struct Input {
  static constexpr std::string_view kName = "input";
  static constexpr Arity kArity{0};

  std::string name;
  Type type;

  Attributes attributes() { return {{"name", &name}, {"type", &type}}; }
  Type infer(const Typing&) const { return type; }
};

struct Constant {
  static constexpr std::string_view kName = "constant";
  static constexpr Arity kArity{0};

  Literal value;

  Attributes attributes() { return {{"value", &value}}; }
  Type infer(const Typing&) const;
  void evaluate(const Evaluation& e) const { copy_elements(value.view, e.result); }
};

struct Output {
  std::string name;
  Value value;
};

/// Typed nodes in the order of evaluation, each with one result. A graph only grows: a pass builds
/// a new one.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&& other) noexcept { *this = std::move(other); }
  Graph& operator=(Graph&& other) noexcept;
  ~Graph() = default;

  /// Appends a node, or throws if the op's type rule rejects the operands.
  Value add(Op op, std::vector<Value> operands = {});
  Value input(std::string name, Type type) { return add(Input{std::move(name), std::move(type)}); }
  Value constant(Literal value) { return add(Constant{std::move(value)}); }
  Value constant(const Tensor& value) { return constant(Literal::of(value)); }
  void output(std::string name, Value value);

  /// Does nothing if the fact can be proved, throws if it can be refuted, and otherwise records it.
  void require(Requirement requirement);

  /// Sets the origins of the nodes and requirements that are added from now on.
  void set_origins(Origins origins) { state_.origins = std::move(origins); }
  /// Notes that `value` also stands for `origins`.
  void add_origins(Value value, const Origins& origins);

  size_t size() const { return state_.values.size(); }
  const std::vector<Value>& nodes() const { return state_.values; }
  const std::vector<Value>& inputs() const { return state_.inputs; }
  const std::vector<Output>& outputs() const { return state_.outputs; }
  const std::vector<Requirement>& requirements() const { return state_.requirements; }

 private:
  struct State {
    std::vector<std::vector<Node>> blocks;  // None outgrows its capacity, so nodes never move.
    std::vector<Value> values;
    std::vector<Value> inputs;
    std::vector<Output> outputs;
    std::vector<Requirement> requirements;
    std::set<std::string> required;
    Origins origins;
  };
  State state_;
};

/// For each node, the nodes that use it, in order and each once.
std::vector<std::vector<Value>> users_of(const Graph& graph);

}  // namespace pippin
