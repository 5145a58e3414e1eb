#pragma once

// An op is a struct of attributes. `kDescriptor` turns its members into one row of functions:
//
//   kName or name()   its name in text
//   kArity            how many operands it takes
//   attributes()      its fields, for printing, parsing and comparing (optional)
//   infer(Typing)     its type rule
//
// and exactly one meaning:
//
//   evaluate(Evaluation)   a primitive: plain scalar code, the oracle of every device
//   view(...)              a view: new strides over the same elements
//   decompose(operands)    a composite: the same thing in simpler ops
//
// but for control ops, whose meaning is in `runtime/interpreter.cpp`.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/type.h"

namespace pippin {

class Graph;
class Value;
class Typing;

/// An enumeration's storage, and the name of each of its values.
struct Choice {
  template <class Enum>
  Choice(Enum* field, std::span<const std::string_view> names)
      : index(reinterpret_cast<uint8_t*>(field)), names(names) {
    static_assert(sizeof(Enum) == 1);
  }

  uint8_t* index;
  std::span<const std::string_view> names;
};

/// The body of a branch or a loop.
using Subgraph = std::shared_ptr<const Graph>;

struct Attribute {
  std::string_view name;
  std::variant<bool*, int*, int64_t*, double*, std::string*, DType*, Choice, Axes*, Extents*, Dim*,
               Shape*, Type*, Literal*, Subgraph*>
      field;
};
using Attributes = std::vector<Attribute>;

/// One evaluation of a primitive. Operands may be strided and unaligned; the result is dense.
struct Evaluation {
  std::span<const TensorView> operands;
  TensorView result;
  const Bindings& bindings;
};

/// Where the elements of a value lie in a buffer, in elements.
struct Layout {
  Extents shape;
  Extents strides;
  int64_t offset = 0;

  static Layout dense(const Extents& shape) { return {shape, dense_strides(shape), 0}; }
  friend bool operator==(const Layout&, const Layout&) = default;
};

struct Arity {
  size_t least;
  size_t most = least;
};

/// What passes ask about an op, in place of keeping lists of ops.
struct OpFlags {
  /// Each element of the result depends only on the operands' elements at that broadcast index.
  bool elementwise = false;
  /// The result is a selection of the first `data_operands` operands' elements, unchanged.
  size_t data_operands = 0;
  /// Equal operands need not give equal results, so it is never folded, merged or computed twice.
  bool impure = false;
  /// The runtime itself carries it out, between the stages that devices run.
  bool control = false;
};

struct OpDescriptor {
  Arity arity;
  OpFlags flags;
  std::string_view (*name)(const void* op);
  std::shared_ptr<void> (*clone)(const void* op);
  Attributes (*attributes)(void* op);
  Type (*infer)(const void* op, const Typing& typing);
  void (*evaluate)(const void* op, const Evaluation& evaluation);
  std::optional<Layout> (*view)(const void* op, const Layout& from, const Extents& shape,
                                const Bindings& bindings);
  Value (*decompose)(const void* op, std::span<const Value> operands);
};

template <class T>
concept OpStruct = requires { T::kArity; };

template <OpStruct T>
constexpr OpDescriptor describe();

template <OpStruct T>
inline constexpr OpDescriptor kDescriptor = describe<T>();

/// Any op, with its attributes. Immutable, and cheap to copy.
class Op {
 public:
  template <OpStruct T>
  Op(T op) : descriptor_(&kDescriptor<T>), op_(std::make_shared<T>(std::move(op))) {}

  /// The attributes, if this is a `T`.
  template <OpStruct T>
  const T* as() const {
    return descriptor_ == &kDescriptor<T> ? static_cast<const T*>(op_.get()) : nullptr;
  }

  std::string_view name() const { return descriptor_->name(op_.get()); }
  Arity arity() const { return descriptor_->arity; }
  OpFlags flags() const { return descriptor_->flags; }
  bool is_view() const { return descriptor_->view != nullptr; }
  bool is_composite() const { return descriptor_->decompose != nullptr; }

  /// The fields, which are not to be written to unless this op was just cloned.
  Attributes attributes() const { return descriptor_->attributes(op_.get()); }
  Op clone() const;
  /// Whether no attribute depends on a symbol.
  bool is_fixed() const;
  /// Adds the symbols in its attributes, those of subgraphs apart.
  void collect_symbols(Symbols& symbols) const;

  Type infer(const Typing& typing) const { return descriptor_->infer(op_.get(), typing); }
  /// For primitives and views.
  void evaluate(const Evaluation& evaluation) const;
  /// For views. Only a reshape can fail, and never from a dense layout.
  std::optional<Layout> view(const Layout& from, const Extents& shape,
                             const Bindings& bindings) const {
    return descriptor_->view(op_.get(), from, shape, bindings);
  }
  /// For composites.
  Value decompose(std::span<const Value> operands) const;

 private:
  const OpDescriptor* descriptor_;
  std::shared_ptr<void> op_;
};

/// The elements that `layout` picks, counting from the first element of `base`.
TensorView view_at(const TensorView& base, const Layout& layout);

template <OpStruct T>
constexpr OpDescriptor describe() {
  OpDescriptor row{};
  row.arity = T::kArity;
  if constexpr (requires { T::kFlags; }) row.flags = T::kFlags;
  row.name = []([[maybe_unused]] const void* op) -> std::string_view {
    if constexpr (requires { T::kName; }) {
      return T::kName;
    } else {
      return static_cast<const T*>(op)->name();
    }
  };
  row.clone = [](const void* op) -> std::shared_ptr<void> {
    return std::make_shared<T>(*static_cast<const T*>(op));
  };
  row.attributes = []([[maybe_unused]] void* op) -> Attributes {
    if constexpr (requires { &T::attributes; }) return static_cast<T*>(op)->attributes();
    return {};
  };
  row.infer = [](const void* op, const Typing& typing) {
    return static_cast<const T*>(op)->infer(typing);
  };
  if constexpr (requires { &T::evaluate; }) {
    row.evaluate = [](const void* op, const Evaluation& evaluation) {
      static_cast<const T*>(op)->evaluate(evaluation);
    };
  }
  if constexpr (requires { &T::view; }) {
    row.flags.data_operands = 1;
    row.view = [](const void* op, const Layout& from, const Extents& shape,
                  const Bindings& bindings) -> std::optional<Layout> {
      return static_cast<const T*>(op)->view(from, shape, bindings);
    };
  }
  if constexpr (requires { &T::decompose; }) {
    row.decompose = [](const void* op, std::span<const Value> operands) {
      return static_cast<const T*>(op)->decompose(operands);
    };
  }
  return row;
}

}  // namespace pippin
