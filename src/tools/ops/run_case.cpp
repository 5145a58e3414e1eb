#include "devices/reference/reference_device.h"
#include "formats/npy.h"
#include "import/ggml/translation.h"
#include "import/ggml/weights.h"
#include "runtime/executable.h"
#include "tools/ops/case_memory.h"
#include "tools/ops/gradient_check.h"
#include "tools/ops/survey.h"
#include "tools/timing.h"

namespace pippin {
namespace {

using Status = CaseOutcome::Status;

std::vector<TensorView> views_of(const std::vector<ggml::Port>& ports) {
  std::vector<TensorView> views;
  for (const ggml::Port& port : ports) views.push_back(port.view());
  return views;
}

/// A case, compiled for one device and bound to its memory.
class BoundCase {
 public:
  BoundCase(ggml::Translation translation, const Device& device, CompileOptions options = {})
      : inputs_(views_of(translation.inputs)),
        outputs_(views_of(translation.outputs)),
        executable_("", {std::move(translation.graph)}, device, options) {}

  void run() const { executable_.run(inputs_, outputs_); }

 private:
  std::vector<TensorView> inputs_;
  std::vector<TensorView> outputs_;
  Executable executable_;
};

/// Whether what a model would hold as weights is translated so, or is fed in each run.
enum class Weights : bool { fed, held };

ggml::Translation translate(CaseGraph& graph, Weights weights) {
  ggml::Weights constants;
  for (ggml::Tensor& tensor : graph.tensors)
    tensor.weights = weights == Weights::held && &tensor == graph.weights ? &constants : nullptr;
  return ggml::translate(graph.nodes);
}

/// Needs no data.
void check_is_supported(CaseGraph& graph, const Device& device, OpsMode mode) {
  ggml::Translation translation = translate(graph, Weights::fed);
  if (mode == OpsMode::grad) translation.graph = gradient_graph(translation.graph);
  for (const std::string& reason : refusals(device, translation.graph))
    check(reason.empty(), "{}", reason);
}

std::mt19937_64 random_for(const OpCase& op_case, int seed) {
  const std::string words = text("{} {} {}", seed, op_case.op, op_case.parameters);
  std::seed_seq sequence(words.begin(), words.end());
  return std::mt19937_64(sequence);
}

/// Collects tensors in their stored form, if there is a folder for them.
class Saver {
 public:
  explicit Saver(const std::filesystem::path& folder) : folder_(folder) {}

  void add(std::string name, const ggml::Tensor& tensor) {
    if (!folder_.empty()) tensors_.push_back({std::move(name), Tensor::copy_of(tensor.view())});
  }

  void write(int line) const {
    const std::filesystem::path file = folder_ / text("{}.npz", line);
    if (!folder_.empty()) within(file.string(), [&] { write_npz(file, tensors_); });
  }

 private:
  std::filesystem::path folder_;
  std::vector<NamedTensor> tensors_;
};

/// The reference runs the graph as it was translated, with no pass that could share a mistake.
double test(CaseGraph& graph, CaseMemory& memory, const Device& device, Saver& saver) {
  const ggml::Tensor& first = *graph.nodes[0];
  for (size_t i = 0; i < first.src.size(); ++i) {
    if (first.src[i]) saver.add(text("src{}", i), *first.src[i]);
  }
  BoundCase(translate(graph, Weights::held), *make_reference_device(), {.optimise = false}).run();
  const Tensor expected = Tensor::copy_of(graph.result().view());
  saver.add("expected", *graph.nodes.back());

  const auto error_of = [&](Weights weights, const char* name) {
    memory.reset();
    BoundCase(translate(graph, weights), device).run();
    saver.add(name, *graph.nodes.back());
    memory.check_only_the_result_changed();
    return compare(graph, graph.result().view(), expected);
  };
  const double error = error_of(Weights::fed, "result");
  if (!graph.weights) return error;
  return std::max(error, within("from weights",
                                [&] { return error_of(Weights::held, "result_from_weights"); }));
}

double median_ms(CaseGraph& graph, const Device& device, int runs) {
  const BoundCase bound(translate(graph, Weights::held), device);
  bound.run();
  return median_of(TimingRequest{.runs = runs}.time_runs([&] { bound.run(); }));
}

}  // namespace

CaseOutcome run_case(const OpCase& op_case, const Device& device, const OpsRequest& request) {
  // The status is what an error would make of the case at each point.
  CaseOutcome outcome{op_case, Status::unreadable};
  Saver saver(request.save);
  try {
    const std::unique_ptr<CaseGraph> graph = build_case(op_case);
    outcome.status = Status::unsupported;
    check(graph != nullptr, "no translation of {}", op_case.op);
    check_is_supported(*graph, device, request.mode);
    if (request.mode == OpsMode::support) return {op_case, Status::supported};

    outcome.status = Status::failed;
    std::mt19937_64 random = random_for(op_case, *request.seed);
    CaseMemory memory(*graph, random);
    if (request.mode == OpsMode::perf)
      return {.op_case = op_case, .median_ms = median_ms(*graph, device, request.runs)};
    if (request.mode == OpsMode::grad) {
      const ggml::Translation fed = translate(*graph, Weights::fed);
      const auto [compared, error] =
          check_gradients(fed.graph, views_of(fed.inputs), device, random);
      if (compared == 0) return {op_case, Status::supported, "it ran, but has no slope to check"};
      return {.op_case = op_case, .status = Status::passed, .error = error};
    }
    outcome.error = test(*graph, memory, device, saver);
    if (graph->result().byte_count() == 0)
      return {op_case, Status::supported, "it ran, but has no element to check"};
    outcome.status = Status::passed;
  } catch (const Error& error) {
    outcome.remark = error.message();
  }
  if (outcome.status == Status::passed || outcome.status == Status::failed)
    saver.write(op_case.line);
  return outcome;
}

}  // namespace pippin
