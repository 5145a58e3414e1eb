#pragma once

// Scalar ops as C expressions, with the meanings of `ir/scalar.h` and `base/dtype.h`. An operand
// may appear more than once in the result, so it should be a name or an element.

#include <map>
#include <span>
#include <string>

#include "ir/graph.h"
#include "ir/scalar.h"

namespace pippin::gpu {

/// A bool is a `u8`, and f16 and bf16 are their bits.
std::string type_name(DType dtype);
/// An unsigned integer of the same width, for code that only moves bits.
std::string bits_name(DType dtype);

std::string number(DType dtype, double value);
std::string converted(DType from, DType to, const std::string& x);
/// The value of an element in memory, where a bool may be any byte.
std::string loaded(DType dtype, const std::string& element);
std::string computed(Fn fn, DType dtype, const std::string& a, const std::string& b);

/// Whether `value` is a constant of one element, which a program has in its text.
bool is_immediate(Value value);
std::string immediate(Value value);

/// An elementwise op or a broadcast, given its operands.
std::string expression(Value node, std::span<const std::string> operands);

/// A straight-line program, one statement at a time.
class Statements {
 public:
  /// Gives `value` a name, as the result of `definition`.
  void define(Value value, const std::string& definition);
  /// Defines each node from its operands.
  void compute(std::span<const Value> nodes);
  void add(const std::string& statement) { text_ += statement + '\n'; }

  std::string name_of(Value value) const;
  const std::string& text() const { return text_; }

 private:
  std::map<int, std::string> names_;
  std::string text_;
};

}  // namespace pippin::gpu
