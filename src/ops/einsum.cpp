#include "ops/einsum.h"

#include <algorithm>
#include <cctype>

#include "ops/axes.h"
#include "ops/ops.h"

namespace pippin {
namespace {

/// One for each axis. Those of an ellipsis are the codes ..., 3, 2, 1, which sort before letters.
using Labels = std::string;

constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

Labels only(Labels labels, const Labels& among) {
  std::erase_if(labels, [&](char label) { return !has(among, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

/// `word`, with any ellipsis standing for `unnamed` axes.
Labels spelled_out(std::string word, int64_t unnamed) {
  Labels codes;
  for (; unnamed > 0; --unnamed) codes += static_cast<char>(unnamed);
  const size_t dots = word.find(kEllipsis);
  if (dots != std::string::npos) word.erase(dots, kEllipsis.size());
  check(std::ranges::all_of(word, is_letter), "expected letters and at most one ellipsis");
  return dots == std::string::npos ? word : word.insert(dots, codes);
}

/// A value, and a different label for each of its axes.
struct Term {
  Value value;
  Labels labels;

  /// The sizes of these labels, with 1 for any that it lacks.
  Shape sizes(const Labels& some) const {
    Shape shape;
    for (const char c : some) shape.push_back(has(labels, c) ? value.shape()[labels.find(c)] : 1);
    return shape;
  }

  /// `order` has all of its labels, and may have others, which become axes of size 1.
  Value arranged(const Labels& order) const {
    std::vector<int64_t> axes;
    for (const char c : only(order, labels)) axes.push_back(static_cast<int64_t>(labels.find(c)));
    return reshape(transpose(value, axes), sizes(order));
  }

  Term summed_to(const Labels& kept) const {
    std::vector<int64_t> axes;
    for (const char c : without(labels, kept)) axes.push_back(static_cast<int64_t>(labels.find(c)));
    if (axes.empty()) return *this;
    return {reduce(Reduction::sum, value, axes, KeepDims::no), only(labels, kept)};
  }
};

/// Takes the diagonal wherever two axes have the same label.
Term term_of(Value x, Labels labels) {
  for (int first = 0; first < x.rank(); ++first) {
    const char label = labels[first];
    const auto second = static_cast<int>(labels.rfind(label));
    if (second == first) continue;
    const Dim size = x.dim(first);
    x.graph().require({size, Requirement::Relation::equal, x.dim(second),
                       text("the axes called {} of {} differ in size", label, x.type())});
    x = move_axis(x, second, first + 1);
    Shape merged = x.shape();
    merged[first] = size * size;
    merged.erase(merged.begin() + first + 1);
    x = gather(reshape(x, merged), iota(x.graph(), size) * dim_value(x.graph(), size + 1), first);
    return term_of(x, labels.erase(second, 1));
  }
  return {x, labels};
}

Shape operator+(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// The product of two terms, summed over the labels that aren't `needed`.
Term contract(Term a, Term b, const Labels& needed) {
  a = a.summed_to(needed + b.labels);
  b = b.summed_to(needed + a.labels);
  const Labels shared = only(a.labels, b.labels);
  const Labels batch = only(shared, needed);
  const Labels inner = without(shared, needed);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  const Labels result = batch + rows + columns;
  if (inner.empty()) return {a.arranged(result) * b.arranged(result), result};

  Shape depth = a.sizes(inner);
  std::ranges::transform(depth, b.sizes(inner), depth.begin(),
                         [](const Dim& x, const Dim& y) { return broadcast(x, y); });
  const auto matrices = [&](const Term& term, const Labels& order, const Shape& down,
                            const Shape& across) {
    const Shape leading = term.sizes(batch);
    return reshape(broadcast_to(term.arranged(batch + order), leading + down + across),
                   leading + Shape{element_count(down), element_count(across)});
  };
  const Value left = matrices(a, rows + inner, a.sizes(rows), depth);
  const Value product = matmul(left, matrices(b, inner + columns, depth, b.sizes(columns)));
  return {reshape(product, batch_axes(product.shape()) + a.sizes(rows) + b.sizes(columns)), result};
}

struct Equation {
  std::vector<Labels> operands;
  Labels result;
};

Equation parse(std::string equation, const std::vector<Value>& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow) + ',';
  const int64_t count = std::ranges::count(left, ',');
  check(count == std::ssize(operands), "expected {} operands, but found {}", count,
        operands.size());

  Equation parsed;
  Labels all;
  int64_t most_unnamed = 0;
  size_t start = 0;
  for (const Value operand : operands) {
    const std::string word = left.substr(start, left.find(',', start) - start);
    start += word.size() + 1;
    const int64_t unnamed = operand.rank() - std::ranges::count_if(word, is_letter);
    const Labels& labels = parsed.operands.emplace_back(spelled_out(word, unnamed));
    check(std::ssize(labels) == operand.rank(), "\"{}\" does not fit {}", word, operand.type());
    most_unnamed = std::max(most_unnamed, unnamed);
    all += labels;
  }

  std::string right(kEllipsis);
  if (arrow != std::string::npos) {
    right = equation.substr(arrow + 2);
  } else {
    for (char c = 'A'; c <= 'z'; ++c) {
      if (std::ranges::count(all, c) == 1) right += c;
    }
  }
  parsed.result = spelled_out(right, most_unnamed);
  for (const char c : parsed.result) {
    check(has(all, c) && std::ranges::count(parsed.result, c) == 1,
          "the result's {} is repeated, or is in no operand", c);
  }
  return parsed;
}

}  // namespace

Value einsum(std::string_view equation, const std::vector<Value>& operands) {
  return within(text("the equation \"{}\"", equation), [&] {
    const auto [labels, result] = parse(std::string(equation), operands);
    // By operand: the labels that come after it.
    std::vector<Labels> needed(operands.size(), result);
    for (size_t i = operands.size() - 1; i > 0; --i) {
      needed[i - 1] = needed[i] + without(labels[i], needed[i]);
    }
    Term total = term_of(operands[0], labels[0]);
    for (size_t i = 1; i < operands.size(); ++i) {
      total = contract(total, term_of(operands[i], labels[i]), needed[i]);
    }
    return total.summed_to(result).arranged(result);
  });
}

}  // namespace pippin
