#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/strides.h"

namespace pippin {

/// The value of each symbol, for one run.
using Bindings = std::map<std::string, int64_t, std::less<>>;
using Symbols = std::set<std::string>;

/// An integer that may not be known before a run: a polynomial over symbols, and over the few
/// functions below. It is kept in a normal form, so `==` means
/// "provably equal", and `!=` only means that no proof was found. Overflow throws.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}
  /// One that is never negative, as no size is.
  static Dim symbol(const std::string& name);
  static Dim signed_symbol(const std::string& name);

  bool is_constant() const { return !terms_; }
  /// Throws unless `is_constant()`.
  int64_t value() const;
  /// The symbol's name, if this is nothing but a symbol.
  std::optional<std::string> as_symbol() const;
  int64_t evaluate(const Bindings& bindings) const;

  void collect_symbols(Symbols& symbols) const;
  /// Replaces the symbols that `values` has.
  Dim substituted(const std::map<std::string, Dim>& values) const;

  /// Bounds that hold for every value of the symbols. INT64_MIN and INT64_MAX mean none is known.
  int64_t lower_bound() const;
  int64_t upper_bound() const;

  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  friend Dim broadcast(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  struct Atom;
  struct Term;

  static Dim sum(int64_t constant, std::vector<Term> terms);
  static Dim of(Atom atom);
  /// Every term, with the constant as one that has no factors.
  std::vector<Term> all_terms() const;
  const Atom* as_atom() const;
  std::optional<Dim> divided_exactly(const Dim& divisor) const;
  int64_t bound(bool upper) const;

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

inline Dim operator-(const Dim& a) { return a * -1; }
inline Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
/// Rounds down. Dividing by zero gives zero.
Dim floor_div(const Dim& a, const Dim& b);
/// Rounds up, for a positive `b`.
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// Whichever of two sizes isn't 1. That they are compatible is for the caller to require.
Dim broadcast(const Dim& a, const Dim& b);
/// Whether `a <= b` for every value of the symbols, as far as can be proved.
bool provably_at_most(const Dim& a, const Dim& b);
std::string to_string(const Dim& dim);

using Shape = std::vector<Dim>;

Dim element_count(const Shape& shape);
Shape shape_of(const Extents& sizes);
/// The sizes, if all are constant.
std::optional<Extents> static_extents(const Shape& shape);
Extents evaluate(const Shape& shape, const Bindings& bindings);
std::string to_string(const Shape& shape);

/// `name` itself if it is an identifier, and otherwise in double quotes, with escapes.
std::string quoted_if_needed(const std::string& name);

}  // namespace pippin

PIPPIN_FORMATTABLE(pippin::Dim);
PIPPIN_FORMATTABLE(pippin::Shape);
