#include "tools/compare/compare.h"

#include <algorithm>

#include "base/words.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "tools/compare/findings.h"
#include "tools/compare/partners.h"
#include "tools/compare/trace.h"
#include "tools/input_sets.h"

namespace pippin {
namespace {

constexpr double kFineTolerance = 1e-4;
constexpr double kCoarseTolerance = 1e-2;

using Progress = std::function<void(std::string_view)>;
using NamedTensors = std::vector<NamedTensor>;

const NamedTensor* find(const NamedTensors& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &*found;
}

/// A lone array stands for the first output.
NamedTensors read_saved(const std::filesystem::path& path, const Model& model) {
  return within(path.string(), [&]() -> NamedTensors {
    const std::shared_ptr<const Storage> storage = Storage::map(path);
    const StoredBytes file{storage, storage->chars()};
    if (is_npy(file.chars)) return {{model.outputs()[0].name, read_npy(file)}};
    return is_safetensors(file.chars) ? read_safetensors(file) : read_npz(file);
  });
}

bool is_plain(const Subject& subject) {
  const Options& options = subject.configuration().options;
  const Settings& settings = subject.settings();
  const Precision precision = settings.compile.precision;
  return (settings.devices == "auto" || settings.devices == "cpu") &&
         (precision == Precision::automatic || precision == Precision::f32) &&
         subject.configuration().passes == "all" && options.pins.empty() &&
         options.memory_limit == 0 && !options.borrow_weights;
}

/// Whether the reference device would take seconds rather than minutes.
bool is_small(const Model& model) {
  constexpr double kMostOperations = 5e7;
  const Executable& executable = executable_of(model);
  if (executable.variants) return false;
  const Program& program = executable.program();
  const auto has_subprograms = [](const Program::Round& round) {
    return std::ranges::any_of(round.controls,
                               [](const auto& c) { return !c.subprograms.empty(); });
  };
  double operations = 0;
  for (const Work& work :
       work_of(program.graph(), likely_kernels(program.graph()), executable.targets().sizes))
    operations += work.operations;
  return operations <= kMostOperations && std::ranges::none_of(program.rounds(), has_subprograms);
}

Configuration with_defaults(Configuration baseline, const Subject& candidate) {
  Options& options = baseline.options;
  if (baseline.model.empty()) {
    baseline.model = candidate.configuration().model;
    if (options.devices.empty() && !options.precision && baseline.passes == "all" &&
        is_plain(candidate)) {
      if (is_small(candidate.model())) options.devices = "reference";
      baseline.passes = "none";
    }
  }
  if (options.devices.empty()) options.devices = "cpu";
  if (!options.precision) options.precision = Precision::f32;
  if (options.threads == 0) options.threads = candidate.configuration().options.threads;
  if (options.function.empty()) options.function = candidate.configuration().options.function;
  return baseline;
}

double largest_error(std::span<const ComparedOutput> outputs) {
  double largest = 0;
  for (const ComparedOutput& output : outputs) largest = std::max(largest, output.difference.error);
  return largest;
}

class Comparer {
 public:
  Comparer(const CompareRequest& request, const Progress& progress)
      : request_(request), progress_(progress), candidate_(request.candidate) {
    const std::filesystem::path& other = request.baseline.model;
    if (holds_tensors(other)) {
      check(!request.fused, "--fused needs a baseline that can be run, not saved tensors");
      const Options& options = request.baseline.options;
      check(options.devices.empty() && !options.precision && request.baseline.passes == "all",
            "saved tensors have no devices, precision or passes: give each option once");
      saved_ = read_saved(other, candidate_.model());
    } else {
      baseline_.emplace(with_defaults(request.baseline, candidate_));
    }
    result_.baseline = baseline_ ? baseline_->description() : other.string();
    result_.candidate = candidate_.description();
  }

  Comparison run() {
    compare_outputs();
    baseline_ ? trace_models() : trace_saved();
    note_infinities();
    note_names("left out, as they share only a name or the model cancels their difference",
               namesakes_);
    note_names("random, and shared by the two sides only op by op", random_ops_);
    if (result_.outputs.empty() && result_.tensors.empty()) {
      throw Error(text("{} has no tensor with the name and shape of one of {}'s",
                       request_.baseline.model.string(), request_.candidate.model.string()),
                  "pippin run --fetch '*' lists a model's tensors");
    }
    if (request_.find_pass) result_.faulty_pass = faulty_pass();
    return std::move(result_);
  }

 private:
  bool is_one_model() const {
    return baseline_ && baseline_->configuration().model == request_.candidate.model;
  }

  bool outputs_agree() const { return largest_error(result_.outputs) <= result_.tolerance; }

  TraceRules rules() const {
    return {is_one_model(), result_.tolerance, !result_.outputs.empty() && outputs_agree()};
  }

  void note_names(std::string_view what, std::span<const std::string> names) {
    constexpr size_t kMostNames = 5;
    if (names.empty()) return;
    result_.notes.push_back(text("{} ({}): {}{}", what, names.size(),
                                 joined(names.first(std::min(names.size(), kMostNames))),
                                 names.size() > kMostNames ? ", ..." : ""));
  }

  /// In the order of the baseline's inputs, if it has any.
  NamedTensors inputs_from(std::span<const std::string> arguments) {
    const Model& model = (baseline_ ? *baseline_ : candidate_).model();
    std::vector<std::string> notes;
    Inputs inputs = read_inputs(model, arguments, notes);
    for (const TensorSpec& spec : model.inputs()) {
      if (const NamedTensor* saved = find(saved_, spec.name))
        inputs.emplace(spec.name, saved->tensor);
      if (inputs.contains(spec.name) || spec.is_optional) continue;
      if (!baseline_) {
        throw Error(text("input \"{}\" is missing", spec.name),
                    "give it with -i, or save it under that name with the other tensors");
      }
      notes.push_back(text("input \"{}\" is random", spec.name));
    }
    add_random_inputs(inputs, model.inputs(), request_.shapes);
    for (const std::string& note : notes) {
      if (std::ranges::count(result_.notes, note) == 0) result_.notes.push_back(note);
    }
    NamedTensors ordered;
    for (const TensorSpec& spec : model.inputs()) {
      if (auto input = inputs.extract(spec.name)) ordered.push_back({spec.name, input.mapped()});
    }
    for (const auto& [name, tensor] : inputs) fail("the model has no input \"{}\"", name);
    return ordered;
  }

  std::vector<ComparedOutput> outputs_against(const NamedTensors& expected,
                                              const NamedTensors& found) const {
    const std::vector<const NamedTensor*> partners = partners_of(found, expected);
    std::vector<ComparedOutput> outputs;
    for (size_t i = 0; i < found.size(); ++i) {
      const auto& [name, tensor] = found[i];
      const NamedTensor* wanted = baseline_ ? partners[i] : find(expected, name);
      if (!wanted) continue;
      const std::vector<bool> top1 = top1_agreement(wanted->tensor, tensor);
      outputs.push_back({name, difference(wanted->tensor, tensor), std::ssize(top1),
                         std::ranges::count(top1, true)});
    }
    return outputs;
  }

  void add_outputs(const std::vector<ComparedOutput>& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i == result_.outputs.size())
        result_.outputs.push_back({outputs[i].name, outputs[i].difference});
      ComparedOutput& total = result_.outputs[i];
      if (severity({&outputs[i], 1}) > severity({&total, 1}))
        total.difference = outputs[i].difference;
      total.rows += outputs[i].rows;
      total.top1_matches += outputs[i].top1_matches;
    }
  }

  /// NaNs are worse than any error, even if both sides have them.
  static std::pair<bool, double> severity(std::span<const ComparedOutput> outputs) {
    const auto has_nans = [](const auto& output) { return output.difference.candidate.nans > 0; };
    return {std::ranges::any_of(outputs, has_nans), largest_error(outputs)};
  }

  /// By a classifier's scores, or else by the first output that has rows.
  bool top1_agrees(std::span<const ComparedOutput> outputs) const {
    const std::optional<Classes>& classes = candidate_.model().classes();
    const auto scores = std::ranges::find_if(outputs, [&](const ComparedOutput& output) {
      return classes ? output.name == classes->output : output.rows > 0;
    });
    return scores == outputs.end() || scores->top1_matches == scores->rows;
  }

  /// Runs both sides whole on each set of inputs, and keeps the worst set.
  void compare_outputs() {
    const auto [folders, sets, notes] = find_input_sets(request_.inputs);
    result_.notes = notes;
    check(baseline_ || folders.empty(), "saved tensors are for one set of inputs, not a folder");
    std::optional<std::pair<bool, double>> worst;
    for (const InputSet& set : sets) {
      progress_(set.name.empty() ? "running both sides" : text("running {}", set.name));
      const NamedTensors inputs = inputs_from(set.arguments);
      within(set.name, [&] {
        const NamedTensors expected = baseline_ ? baseline_->run(inputs) : saved_;
        const auto outputs = outputs_against(expected, candidate_.run(inputs));
        add_outputs(outputs);
        if (!set.name.empty())
          result_.samples.push_back({set.name, largest_error(outputs), top1_agrees(outputs)});
        if (worst && severity(outputs) <= *worst) return;
        worst = severity(outputs);
        result_.traced_sample = set.name;
        inputs_ = inputs;
        expected_ = expected;
      });
    }
    for (const TensorSpec& output : candidate_.model().outputs()) {
      if (std::ranges::count(result_.outputs, output.name, &ComparedOutput::name) == 0)
        result_.notes.push_back(text("the baseline has no output \"{}\"", output.name));
    }
    if (baseline_) pair_outputs();
  }

  void pair_outputs() {
    const std::vector<TensorSpec>& outputs = baseline_->model().outputs();
    const auto partners = partners_of(outputs, candidate_.model().outputs());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!partners[i]) {
        result_.lost_outputs.push_back(outputs[i].name);
      } else if (partners[i]->name != outputs[i].name) {
        result_.notes.push_back(
            text("output \"{}\" is held to \"{}\"", partners[i]->name, outputs[i].name));
      }
    }
    note_names("outputs that the candidate lacks", result_.lost_outputs);
  }

  /// A run in f32 hides an overflow in fp16, which is often what is being looked for.
  void note_large_values() {
    constexpr double kLargestHalf = 65504;
    const auto large = std::ranges::find_if(result_.tensors, [](const ComparedTensor& tensor) {
      return tensor.difference.candidate.peak > kLargestHalf;
    });
    if (large == result_.tensors.end() || !result_.findings.empty()) return;
    result_.notes.push_back(text("{} \"{}\" reaches {:.3g}, which would overflow in fp16",
                                 large->op_type, large->op_name, large->difference.candidate.peak));
  }

  void note_infinities() {
    for (const ComparedOutput& output : result_.outputs) {
      if (output.difference.baseline.infinities > 0 && output.difference.candidate.infinities > 0)
        result_.notes.push_back(text("output \"{}\" has infinities on both sides", output.name));
    }
  }

  void set_tolerance(bool is_coarse) {
    result_.tolerance = request_.tolerance.value_or(is_coarse ? kCoarseTolerance : kFineTolerance);
  }

  void set_trace(TracedTensors trace) {
    result_.tensors = std::move(trace.tensors);
    namesakes_ = std::move(trace.namesakes);
    random_ops_ = std::move(trace.random_ops);
    result_.findings = findings_in(result_);
  }

  void trace_saved() {
    progress_("following the saved tensors");
    const Specimen candidate = candidate_.specimen(inputs_);
    const auto is_coarse = [](const NamedTensor& saved) { return is_narrow(saved.tensor.dtype()); };
    set_tolerance(candidate.is_coarse() || std::ranges::any_of(saved_, is_coarse));
    set_trace(trace_against(saved_, candidate, rules()));

    std::set<std::string_view> used(namesakes_.begin(), namesakes_.end());
    for (const NamedTensor& input : inputs_) used.insert(input.name);
    for (const ComparedOutput& output : result_.outputs) used.insert(output.name);
    for (const ComparedTensor& tensor : result_.tensors) used.insert(tensor.counterpart);
    std::vector<std::string> unused;
    for (const NamedTensor& saved : saved_) {
      if (!used.contains(saved.name)) unused.push_back(saved.name);
    }
    note_names("saved, but not among the model's tensors", unused);
  }

  void trace_models() {
    const Specimen baseline = baseline_->specimen(inputs_);
    const Specimen candidate = candidate_.specimen(inputs_);
    set_tolerance(baseline.is_coarse() || candidate.is_coarse());
    // Most passes work across ops, so no op by itself shows what they do. The reference device
    // is there to check each kernel.
    result_.fused =
        request_.fused || (baseline_->configuration().passes != request_.candidate.passes &&
                           baseline_->settings().devices != "reference");
    if (!result_.fused) {
      progress_("running each op by itself");
      set_trace(trace_each_op(baseline, candidate, rules()));
      result_.fused = result_.findings.empty() && !outputs_agree() && random_ops_.empty();
      if (result_.fused)
        result_.notes.emplace_back("the ops agree when each runs by itself, but the outputs don't");
    }
    if (result_.fused) {
      progress_("watching the candidate's kernels");
      set_trace(trace_fused(baseline, candidate_.specimen(inputs_), candidate_.settings().targets,
                            rules()));
    }
    const bool is_declared = candidate.compile.precision == Precision::declared;
    if (is_declared && !candidate.is_coarse())
      result_.notes.emplace_back("the candidate declares no narrow types, so nothing is rounded");
    if (is_declared || candidate.is_coarse()) note_large_values();
    if (is_one_model() || result_.findings.empty()) return;
    Finding& first = result_.findings[0];
    first.weights = differing_weights(baseline, candidate, result_.tensors[first.tensor]);
  }

  Subject with_passes(std::span<const std::string_view> passes) const {
    Configuration configuration = request_.candidate;
    configuration.passes = passes.empty() ? "none" : joined(passes, ",");
    return Subject(configuration);
  }

  /// Takes the candidate's passes away, from the last, until the outputs agree.
  std::string faulty_pass() const {
    if (outputs_agree() || !random_ops_.empty()) return {};
    for (auto passes = parse_passes(request_.candidate.passes); !passes.empty();) {
      const std::string_view last = passes.back();
      passes.pop_back();
      progress_(text("trying without {}", last));
      if (largest_error(outputs_against(expected_, with_passes(passes).run(inputs_))) <=
          result_.tolerance)
        return std::string(last);
    }
    if (!is_one_model()) return {};
    progress_("trying without fusion");
    const TracedTensors unfused =
        trace_each_op(baseline_->specimen(inputs_), with_passes({}).specimen(inputs_), rules());
    const auto agrees = [&](const auto& row) { return row.difference.error <= result_.tolerance; };
    return std::ranges::all_of(unfused.tensors, agrees) ? "fusion" : "";
  }

  const CompareRequest& request_;
  const Progress& progress_;
  Subject candidate_;
  std::optional<Subject> baseline_;
  NamedTensors saved_;  // In place of a baseline.

  // The worst inputs, and the baseline's outputs for them.
  NamedTensors inputs_;
  NamedTensors expected_;
  std::vector<std::string> namesakes_;
  std::vector<std::string> random_ops_;
  Comparison result_;
};

}  // namespace

bool holds_tensors(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".npy" || extension == ".npz" || extension == ".safetensors";
}

bool Comparison::passed() const {
  return findings.empty() && lost_outputs.empty() && largest_error(outputs) <= tolerance;
}

Comparison compare(const CompareRequest& request, const Progress& progress) {
  return Comparer(request, progress).run();
}

}  // namespace pippin
