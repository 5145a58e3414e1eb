#pragma once

// Holds a candidate against a baseline, and finds where they part.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pippin/model.h"
#include "tools/compare/difference.h"
#include "tools/inputs.h"

namespace pippin {

/// A model, and how it is run.
struct Configuration {
  std::filesystem::path model;
  Options options{};
  /// "all", "none", or a list such as "simplify,raise".
  std::string passes = "all";
};

struct CompareRequest {
  Configuration candidate;
  /// Its model may be empty, for the candidate's, or a file of saved tensors. Unless its options
  /// say otherwise it runs in f32 on the CPU. If nothing else differs it has no passes, and a small
  /// model runs on the reference device.
  Configuration baseline{};
  /// As `read_inputs` takes them, but one may be a folder. Inputs that aren't given are random.
  std::vector<std::string> inputs{};
  std::vector<NamedShape> shapes{};
  /// By default it follows from the narrowest type on either side.
  std::optional<double> tolerance{};
  /// Watch the kernels that the candidate really runs, rather than run each op by itself.
  bool fused = false;
  bool find_pass = false;
};

/// One result of a source op, on both sides.
struct ComparedTensor {
  std::string op_type;
  std::string op_name;
  std::string name;
  Difference difference;
  /// What is left of the error when both sides start from the same operands, and what the
  /// difference of the operands causes alone. Each is NaN if it could not be measured.
  double own_error;
  double inherited_error;
  /// The ops before it that its own error includes, since their results could not be seen.
  std::vector<std::string> unseen_ops{};
  std::string counterpart{};  ///< Its name in the other model, or among the saved tensors.
};

struct ComparedWeight {
  std::string name;
  double error;
};

/// The first tensor at which one kind of trouble shows.
struct Finding {
  enum class Kind : uint8_t { overflow, nan, shape, divergence };

  Kind kind;
  size_t tensor;  ///< An index into the comparison's `tensors`, as is the next.
  /// For an error that is mostly inherited: the earlier tensor with the largest of its own.
  std::optional<size_t> source{};
  /// Between two models: the op's weights that differ.
  std::vector<ComparedWeight> weights{};
};

struct ComparedOutput {
  std::string name;
  Difference difference;  ///< For the inputs on which it is largest.
  /// Rows of the last axis, over all inputs, and those whose largest element is the same one.
  int64_t rows = 0;
  int64_t top1_matches = 0;
};

/// One set of inputs from a folder.
struct ComparedSample {
  std::string name;
  double error;  ///< The largest among the outputs.
  bool top1_agrees;
};

struct Comparison {
  /// Each side in words, such as "net.onnx on cpu, precision f32".
  std::string baseline;
  std::string candidate;
  double tolerance = 0;
  std::vector<ComparedOutput> outputs;
  std::vector<std::string> lost_outputs;  ///< Those of a baseline model that the candidate lacks.
  std::vector<ComparedSample> samples;
  std::string traced_sample;  ///< The worst of them, which `tensors` are for.
  bool fused = false;
  std::vector<ComparedTensor> tensors;  ///< In source order.
  std::vector<Finding> findings;        ///< Likewise.
  /// If it was looked for: a pass, "fusion", or empty if none is at fault.
  std::optional<std::string> faulty_pass;
  std::vector<std::string> notes;

  bool passed() const;
};

Comparison compare(const CompareRequest& request,
                   const std::function<void(std::string_view)>& progress);

/// Whether a path names a file of saved tensors, rather than a model.
bool holds_tensors(const std::filesystem::path& path);
/// The passes that a configuration's list names, in the order in which they run.
std::vector<std::string_view> parse_passes(std::string_view list);

}  // namespace pippin
