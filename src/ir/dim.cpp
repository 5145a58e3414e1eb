#include "ir/dim.h"

#include <algorithm>
#include <cctype>

#include "ir/complexity.h"

namespace pippin {

/// What a polynomial can't look into. Its printed form is its identity and its sort key.
struct Dim::Atom {
  enum class Kind : uint8_t { symbol, floor_div, min, max, broadcast };

  Kind kind;
  std::string name;
  Dim a{};
  Dim b{};
  std::string key{};
  int64_t lower = 0;
  int64_t upper = INT64_MAX;

  bool has_operand(const Dim& dim) const { return kind != Kind::symbol && (a == dim || b == dim); }
  int64_t evaluate(const Bindings& bindings) const;

  /// A bound on `dim` from those of its atoms, each taken alone.
  static int64_t interval_bound(const Dim& dim, bool upper);
  /// Formulas that this never exceeds, or never falls below.
  std::vector<Dim> limits(bool from_above) const {
    if (kind == (from_above ? Kind::min : Kind::max)) return {a, b};
    if (kind == Kind::floor_div && from_above && lower >= 0 && b.is_constant()) return {a};
    return {};
  }
};

struct Dim::Term {
  using Factor = std::shared_ptr<const Atom>;

  int64_t coefficient;
  std::vector<Factor> factors;  // Sorted.

  static bool before(const Factor& a, const Factor& b) { return a->key < b->key; }
  static bool ordered(const Term& a, const Term& b) {
    return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                        b.factors.end(), before);
  }
  bool is_like(const Term& other) const { return !ordered(*this, other) && !ordered(other, *this); }
};

namespace {

// A hostile file could otherwise double an expression's size with each op.
constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxFactors = 32;
constexpr size_t kMaxKeyLength = 16384;

constexpr std::string_view kTooComplex = "a dimension's formula is too complex";

void check_complexity(bool within_limits) {
  if (!within_limits) throw Error(std::string(kTooComplex), "export the model with fixed sizes");
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_mul(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

/// A product of bounds, in which the extreme values stand for infinities.
int64_t bound_product(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product)) {
    return product;
  }
  return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

std::pair<Dim, Dim> in_printed_order(const Dim& a, const Dim& b) {
  return to_string(a) < to_string(b) ? std::pair(a, b) : std::pair(b, a);
}

}  // namespace

bool is_too_complex(const std::exception& error) {
  return std::string_view(error.what()).find(kTooComplex) != std::string_view::npos;
}

int64_t Dim::Atom::evaluate(const Bindings& bindings) const {
  if (kind == Kind::symbol) {
    const auto found = bindings.find(name);
    check(found != bindings.end(), "no input gives the size {}", key);
    return found->second;
  }
  const int64_t x = a.evaluate(bindings);
  const int64_t y = b.evaluate(bindings);
  switch (kind) {
    case Kind::floor_div: return floor_quotient(x, y);
    case Kind::min: return std::min(x, y);
    case Kind::max: return std::max(x, y);
    default: return x == 1 ? y : x;
  }
}

Dim Dim::symbol(const std::string& name) { return of({.kind = Atom::Kind::symbol, .name = name}); }

Dim Dim::signed_symbol(const std::string& name) {
  return of({.kind = Atom::Kind::symbol, .name = name, .lower = INT64_MIN});
}

Dim Dim::of(Atom atom) {
  atom.key = atom.kind != Atom::Kind::symbol ? text("{}({}, {})", atom.name, atom.a, atom.b)
             : atom.lower < 0                ? text("signed({})", quoted_if_needed(atom.name))
                                             : quoted_if_needed(atom.name);
  check_complexity(atom.key.size() <= kMaxKeyLength);
  return sum(0, {{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

Dim Dim::sum(int64_t constant, std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), Term::ordered);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!merged.empty() && merged.back().is_like(term)) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  check_complexity(merged.size() <= kMaxTerms);
  Dim result(constant);
  if (!merged.empty()) result.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
  return result;
}

std::vector<Dim::Term> Dim::all_terms() const {
  std::vector<Term> terms = terms_ ? *terms_ : std::vector<Term>{};
  if (constant_ != 0) terms.push_back({constant_, {}});
  return terms;
}

const Dim::Atom* Dim::as_atom() const {
  if (!terms_ || constant_ != 0 || terms_->size() != 1) return nullptr;
  const Term& term = terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

int64_t Dim::value() const {
  check(is_constant(), "expected a fixed size, but found {}", *this);
  return constant_;
}

std::optional<std::string> Dim::as_symbol() const {
  const Atom* atom = as_atom();
  if (!atom || atom->kind != Atom::Kind::symbol) return std::nullopt;
  return atom->name;
}

int64_t Dim::evaluate(const Bindings& bindings) const {
  if (!terms_) return constant_;
  int64_t total = constant_;
  for (const Term& term : *terms_) {
    int64_t product = term.coefficient;
    for (const auto& atom : term.factors) product = checked_mul(product, atom->evaluate(bindings));
    total = checked_add(total, product);
  }
  return total;
}

void Dim::collect_symbols(Symbols& symbols) const {
  if (!terms_) return;
  for (const Term& term : *terms_) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::symbol) symbols.insert(atom->name);
      atom->a.collect_symbols(symbols);
      atom->b.collect_symbols(symbols);
    }
  }
}

Dim Dim::substituted(const std::map<std::string, Dim>& values) const {
  const auto replace = [&](const Atom& atom) -> Dim {
    if (atom.kind == Atom::Kind::symbol) {
      return values.contains(atom.name) ? values.at(atom.name) : of(atom);
    }
    const Dim a = atom.a.substituted(values);
    const Dim b = atom.b.substituted(values);
    switch (atom.kind) {
      case Atom::Kind::floor_div: return floor_div(a, b);
      case Atom::Kind::min: return min(a, b);
      case Atom::Kind::max: return max(a, b);
      default: return broadcast(a, b);
    }
  };
  Dim total = 0;
  for (const Term& term : all_terms()) {
    Dim product = term.coefficient;
    for (const auto& atom : term.factors) product = product * replace(*atom);
    total = total + product;
  }
  return total;
}

int64_t Dim::lower_bound() const { return bound(false); }
int64_t Dim::upper_bound() const { return bound(true); }

// Atoms taken alone can't show that n - min(n, 1) is never negative, so each is also tried with a
// limit of its own in its place. Slices of a dynamic axis simplify by this.
int64_t Dim::bound(bool upper) const {
  constexpr size_t kMostTermsToTry = 4;
  int64_t best = Atom::interval_bound(*this, upper);
  if (!terms_ || terms_->size() < 2 || terms_->size() > kMostTermsToTry) return best;
  for (const Term& term : *terms_) {
    if (term.factors.size() != 1) continue;
    for (const Dim& limit : term.factors[0]->limits(upper == (term.coefficient > 0))) {
      const int64_t other =
          Atom::interval_bound(*this - sum(0, {term}) + limit * term.coefficient, upper);
      best = upper ? std::min(best, other) : std::max(best, other);
    }
  }
  return best;
}

int64_t Dim::Atom::interval_bound(const Dim& dim, bool upper) {
  if (!dim.terms_) return dim.constant_;
  const int64_t unknown = upper ? INT64_MAX : INT64_MIN;
  int64_t total = dim.constant_;
  for (const Term& term : *dim.terms_) {
    int64_t low = term.coefficient;
    int64_t high = term.coefficient;
    for (const auto& atom : term.factors) {
      std::tie(low, high) =
          std::minmax({bound_product(low, atom->lower), bound_product(low, atom->upper),
                       bound_product(high, atom->lower), bound_product(high, atom->upper)});
    }
    const int64_t part = upper ? high : low;
    if (is_unbounded(part) || __builtin_add_overflow(total, part, &total)) return unknown;
  }
  return total;
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.terms_ == b.terms_) return true;
  return a.terms_ && b.terms_ &&
         std::equal(a.terms_->begin(), a.terms_->end(), b.terms_->begin(), b.terms_->end(),
                    [](const Dim::Term& x, const Dim::Term& y) {
                      return x.coefficient == y.coefficient && x.is_like(y);
                    });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.constant_, b.constant_);
  std::vector<Dim::Term> terms = a.all_terms();
  for (Dim::Term& term : b.all_terms()) terms.push_back(std::move(term));
  return Dim::sum(0, std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.constant_, b.constant_);
  std::vector<Dim::Term> terms;
  for (const Dim::Term& x : a.all_terms()) {
    for (const Dim::Term& y : b.all_terms()) {
      Dim::Term product{checked_mul(x.coefficient, y.coefficient), {}};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors), Dim::Term::before);
      check_complexity(product.factors.size() <= kMaxFactors);
      terms.push_back(std::move(product));
    }
  }
  return Dim::sum(0, std::move(terms));
}

/// Finds the quotient when the divisor is one term that divides every term of this. The two differ
/// only where the divisor is zero, and a quotient of sizes has no meaning there.
std::optional<Dim> Dim::divided_exactly(const Dim& divisor) const {
  if (*this == divisor && !is_constant()) return 1;
  const std::vector<Term> divisors = divisor.all_terms();
  if (divisors.size() != 1 || divisors[0].coefficient < 0) return std::nullopt;
  const Term& by = divisors[0];
  std::vector<Term> quotient;
  for (const Term& term : all_terms()) {
    Term part{term.coefficient / by.coefficient, {}};
    std::set_difference(term.factors.begin(), term.factors.end(), by.factors.begin(),
                        by.factors.end(), std::back_inserter(part.factors), Term::before);
    const bool has_factors = part.factors.size() + by.factors.size() == term.factors.size();
    if (!has_factors || term.coefficient % by.coefficient != 0) return std::nullopt;
    quotient.push_back(std::move(part));
  }
  return sum(0, std::move(quotient));
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.constant_, b.constant_);
  if (b == 0) return 0;
  if (const auto exact = a.divided_exactly(b)) return *exact;

  Dim::Atom atom{.kind = Dim::Atom::Kind::floor_div, .name = "floor_div", .a = a, .b = b};
  if (!b.is_constant() || b.constant_ < 0) {
    atom.lower = a.lower_bound() >= 0 && b.lower_bound() >= 0 ? 0 : INT64_MIN;
    return Dim::of(std::move(atom));
  }
  // Whole multiples of the divisor come out, so that equal sizes reached in two ways look alike.
  const int64_t divisor = b.constant_;
  std::vector<Dim::Term> whole;
  for (const Dim::Term& term : a.all_terms()) {
    if (term.factors.empty() || term.coefficient % divisor == 0) {
      whole.push_back({floor_quotient(term.coefficient, divisor), term.factors});
    }
  }
  const Dim quotient = Dim::sum(0, std::move(whole));
  atom.a = a - quotient * b;
  if (atom.a.is_constant()) return quotient;
  const auto divided = [&](int64_t n) { return is_unbounded(n) ? n : floor_quotient(n, divisor); };
  atom.lower = divided(atom.a.lower_bound());
  atom.upper = divided(atom.a.upper_bound());
  return quotient + Dim::of(std::move(atom));
}

bool provably_at_most(const Dim& a, const Dim& b) {
  if (a.upper_bound() <= b.lower_bound()) return true;
  return !a.is_constant() && !b.is_constant() && (b - a).lower_bound() >= 0;
}

Dim min(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  const auto [x, y] = in_printed_order(a, b);
  for (const auto& [outer, other] : {std::pair(x, y), std::pair(y, x)}) {
    const Dim::Atom* inner = outer.as_atom();
    if (inner && inner->kind == Dim::Atom::Kind::min && inner->has_operand(other)) return outer;
  }
  return Dim::of({.kind = Dim::Atom::Kind::min,
                  .name = "min",
                  .a = x,
                  .b = y,
                  .lower = std::min(a.lower_bound(), b.lower_bound()),
                  .upper = std::min(a.upper_bound(), b.upper_bound())});
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  const auto [x, y] = in_printed_order(a, b);
  return Dim::of({.kind = Dim::Atom::Kind::max,
                  .name = "max",
                  .a = x,
                  .b = y,
                  .lower = std::max(a.lower_bound(), b.lower_bound()),
                  .upper = std::max(a.upper_bound(), b.upper_bound())});
}

Dim broadcast(const Dim& a, const Dim& b) {
  using Kind = Dim::Atom::Kind;
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant()) return a;
  if (b.is_constant()) return b;
  const auto [x, y] = in_printed_order(a, b);
  for (const auto& [outer, other] : {std::pair(x, y), std::pair(y, x)}) {
    const Dim::Atom* inner = outer.as_atom();
    if (!inner || !inner->has_operand(other)) continue;
    if (inner->kind == Kind::broadcast) return outer;
    // A table of positions, sliced to the input's length, is never the longer of the two.
    const Dim& limit = inner->a == other ? inner->b : inner->a;
    if (inner->kind == Kind::min && limit.lower_bound() >= 1) return other;
  }
  return Dim::of({.kind = Kind::broadcast, .name = "broadcast", .a = x, .b = y});
}

std::string to_string(const Dim& dim) {
  if (dim.is_constant()) return std::to_string(dim.constant_);
  std::string result;
  for (const Dim::Term& term : dim.all_terms()) {
    const bool negative = term.coefficient < 0;
    if (!result.empty()) result += negative ? " - " : " + ";
    if (result.empty() && negative) result += "-";
    std::vector<std::string> factors;
    const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    if (magnitude != "1" || term.factors.empty()) factors.push_back(magnitude);
    for (const auto& atom : term.factors) factors.push_back(atom->key);
    result += joined(factors, "*");
  }
  return result;
}

Dim element_count(const Shape& shape) {
  Dim product = 1;
  for (const Dim& dim : shape) product = product * dim;
  return product;
}

Shape shape_of(const Extents& sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Extents> static_extents(const Shape& shape) {
  Extents sizes;
  for (const Dim& dim : shape) {
    if (!dim.is_constant()) return std::nullopt;
    sizes.push_back(dim.value());
  }
  return sizes;
}

Extents evaluate(const Shape& shape, const Bindings& bindings) {
  Extents sizes;
  for (const Dim& dim : shape) sizes.push_back(dim.evaluate(bindings));
  return sizes;
}

std::string to_string(const Shape& shape) { return "[" + joined(shape) + "]"; }

std::string quoted_if_needed(const std::string& name) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const bool is_identifier = !name.empty() && (name[0] < '0' || name[0] > '9') &&
                             std::all_of(name.begin(), name.end(), is_word);
  if (is_identifier) return name;
  std::string quoted = "\"";
  for (const char c : name) {
    if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
    quoted += c == '\n' ? 'n' : c;
  }
  return quoted + '"';
}

}  // namespace pippin
