#pragma once

// What a name of an ONNX graph stands for, and how the graph's tensors hold it.

#include "import/onnx/small_types.h"
#include "import/translation.h"

namespace pippin::importer::onnx {

/// A tensor or a sequence of tensors, either of which may be optional.
struct Object {
  enum class Kind : uint8_t {
    tensor,
    /// A sequence whose length is known. Each part is a tensor of it, so it costs nothing in a run.
    list,
    /// Any sequence, in two parts: a list of all of its tensors' elements, and their shapes as
    /// i64[length, kMaxRank], padded with -1.
    packed,
  };
  // The rank of a sequence that has never held a tensor, and of one whose tensors may differ in it.
  static constexpr int kAnyRank = -1;
  static constexpr int kUnknownRank = -2;

  Object(Value tensor) : Object(tensor, tensor.dtype()) {}
  Object(Value tensor, DataType type) : type(type), parts{tensor} {}
  Object(Kind kind, DataType type, std::vector<Value> parts, int rank = kAnyRank)
      : kind(kind), type(type), parts(std::move(parts)), rank(rank) {}

  bool is_sequence() const { return kind != Kind::tensor; }
  /// Widened, if it is f16 or bf16. Throws unless it is a plain tensor.
  Value tensor() const;
  /// Such as "an optional sequence of f32".
  std::string description() const;

  Kind kind = Kind::tensor;
  DataType type;
  std::vector<Value> parts;
  int rank = kAnyRank;  ///< Of the tensors of a packed sequence.
  Value is_present{};   ///< For an optional, one bool. If that is false, the parts mean nothing.
};
using Objects = std::vector<Object>;

/// The rank of a sequence that holds tensors of two others.
int joined_rank(int a, int b);

/// Makes a run fail with `problem`, unless every one of the bools is true.
void require_true(Translation& translation, Value bools, std::string problem);

/// The same object with a list packed and its parts widened, so that any other of its type has as
/// many parts of the same types.
Object in_general_form(Graph& graph, Object object);
/// The content of an optional, which must be there. Anything else stays as it is.
Object unwrapped(Translation& translation, Object object);
/// An optional with this content.
Object wrapped(Graph& graph, Object object);

/// The parts of each, followed by its flag if it is optional.
std::vector<Value> values_of(const Objects& objects);
/// The reverse: objects like `forms`, made of `values`.
Objects objects_like(Objects forms, std::span<const Value> values);

}  // namespace pippin::importer::onnx
