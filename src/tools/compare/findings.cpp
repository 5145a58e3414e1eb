#include "tools/compare/findings.h"

#include <algorithm>
#include <cmath>

#include "base/strides.h"

namespace pippin {
namespace {

using Kind = Finding::Kind;

std::optional<Kind> trouble_in(const Difference& found, double tolerance, bool minds_shared) {
  const auto& [error, largest, baseline, candidate] = found;
  if (!found.shapes_agree()) return Kind::shape;
  if (baseline.nans != candidate.nans || (minds_shared && candidate.nans > 0)) return Kind::nan;
  if (baseline.infinities != candidate.infinities) return Kind::overflow;
  if (error > tolerance) return Kind::divergence;
  return std::nullopt;
}

std::optional<size_t> source_of(std::span<const ComparedTensor> tensors, size_t index) {
  std::optional<size_t> source;
  if (!(tensors[index].inherited_error > tensors[index].own_error)) return source;
  for (size_t i = 0; i < index; ++i) {
    if (tensors[i].own_error > (source ? tensors[*source].own_error : 0)) source = i;
  }
  return source;
}

/// The tensor, up to `last`, that magnifies the errors before it the most, if that is tenfold.
std::optional<size_t> magnifier_of(std::span<const ComparedTensor> tensors, size_t last) {
  std::optional<size_t> magnifier;
  double most = 10;
  double before = 0;
  for (size_t i = 0; i <= last; ++i) {
    if (before > 0 && tensors[i].inherited_error > most * before) {
      most = tensors[i].inherited_error / before;
      magnifier = i;
    }
    before = std::max(before, tensors[i].difference.error);
  }
  return magnifier;
}

std::string op_of(const ComparedTensor& tensor) {
  return text("{} \"{}\"", tensor.op_type, tensor.op_name);
}

std::string counts_of(const Difference& found, int64_t Contents::* count, std::string_view what) {
  return text("{} of {} elements are {} in the candidate, and {} in the baseline",
              found.candidate.*count, element_count(found.candidate.shape), what,
              found.baseline.*count);
}

std::string what_happens(Kind kind, const ComparedTensor& tensor) {
  const Difference& found = tensor.difference;
  switch (kind) {
    case Kind::shape:
      return text("has the shape {} in the candidate, but {} in the baseline",
                  found.candidate.shape, found.baseline.shape);
    case Kind::nan: return text("turns NaN: {}", counts_of(found, &Contents::nans, "NaN"));
    case Kind::overflow:
      return text("overflows: {}. The largest finite value is {:.6g}",
                  counts_of(found, &Contents::infinities, "infinite"),
                  std::max(found.baseline.peak, found.candidate.peak));
    case Kind::divergence: break;
  }
  if (std::isnan(tensor.own_error)) return text("diverges by {:.3g}", found.error);
  return text("diverges by {:.3g}: its own error is {:.3g}, and it inherits {:.3g}", found.error,
              tensor.own_error, tensor.inherited_error);
}

}  // namespace

std::vector<Finding> findings_in(const Comparison& comparison) {
  const bool ends_in_nan = std::ranges::any_of(
      comparison.outputs, [](const auto& output) { return output.difference.candidate.nans > 0; });
  std::vector<Finding> findings;
  for (size_t i = 0; i < comparison.tensors.size(); ++i) {
    const auto kind =
        trouble_in(comparison.tensors[i].difference, comparison.tolerance, ends_in_nan);
    if (!kind || std::ranges::count(findings, *kind, &Finding::kind) > 0) continue;
    // After a NaN, an infinity is only one more of its effects.
    const bool follows_nan = std::ranges::count(findings, Kind::nan, &Finding::kind) > 0;
    if (kind == Kind::divergence && findings.empty()) {
      findings.push_back({*kind, i, source_of(comparison.tensors, i)});
    } else if (kind != Kind::divergence && !follows_nan) {
      findings.push_back({*kind, i});
    }
  }
  return findings;
}

bool has_siblings(const Comparison& comparison, size_t tensor) {
  return std::ranges::count(comparison.tensors, comparison.tensors[tensor].op_name,
                            &ComparedTensor::op_name) > 1;
}

std::string_view name_of(Kind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"overflow", "nan", "shape", "divergence"};
  return kNames[static_cast<size_t>(kind)];
}

std::string explain(const Finding& finding, const Comparison& comparison) {
  constexpr size_t kMostNames = 6;
  const ComparedTensor& tensor = comparison.tensors[finding.tensor];
  const std::string result =
      has_siblings(comparison, finding.tensor) ? text(", in its result \"{}\",", tensor.name) : "";
  std::string words = text("{}{} {}.", op_of(tensor), result, what_happens(finding.kind, tensor));
  if (finding.source) {
    const ComparedTensor& source = comparison.tensors[*finding.source];
    words +=
        text(" The largest own error before it is {:.3g}, at {}.", source.own_error, op_of(source));
    if (const auto magnifier = magnifier_of(comparison.tensors, finding.tensor))
      words += text(" It is magnified most by {}.", op_of(comparison.tensors[*magnifier]));
  } else if (const size_t unseen = tensor.unseen_ops.size(); unseen > 0) {
    words += text(" The cause may be in an op before it that can't be seen: {}{}.",
                  unseen > kMostNames ? "..., " : "",
                  joined(std::span(tensor.unseen_ops).last(std::min(unseen, kMostNames))));
  }
  for (const auto& [name, error] : finding.weights)
    words += text(" Its weight \"{}\" differs by {:.3g}.", name, error);
  return words;
}

}  // namespace pippin
