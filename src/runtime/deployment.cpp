#include "runtime/deployment.h"

#include <unistd.h>

#include <algorithm>

#include "ops/control.h"
#include "passes/passes.h"

namespace pippin {
namespace {

/// The optional GPU's place among the targets: after the CPU, and before the reserved devices.
constexpr size_t kGpu = 1;

/// On a slow CPU, with nothing measured. A loop's body counts once.
double rough_seconds(const Graph& source, const TypicalSizes& sizes) {
  constexpr double kLaunch = 1e-6;
  constexpr double kByte = 1e-10;
  constexpr double kScalarFunction = 2e-10;
  constexpr double kProductOperation = 2e-11;
  const Graph graph = drop_marks(source);
  double seconds = 0;
  for (const Work& work : work_of(graph, likely_kernels(graph), sizes)) {
    const double rate = work.unit == Unit::arithmetic ? kScalarFunction : kProductOperation;
    seconds += (work.starts_kernel ? kLaunch : 0) + work.bytes * kByte + work.operations * rate;
  }
  for (const Value node : graph.nodes()) {
    for (const Subgraph& inner : subgraphs_of(node->op)) seconds += rough_seconds(*inner, sizes);
  }
  return seconds;
}

bool uses(const Program& program, size_t device) {
  for (const Program::Round& round : program.rounds()) {
    for (const Program::Stage& stage : round.stages) {
      if (stage.compiled && stage.device == device) return true;
    }
    for (const Program::Control& control : round.controls) {
      for (const Program& subprogram : control.subprograms) {
        if (uses(subprogram, device)) return true;
      }
    }
  }
  return false;
}

}  // namespace

Deployment::Deployment(Graph source, Targets targets, CompileOptions options)
    : loaded_(with_gpu(source, targets, options)) {
  if (!loaded_) {
    loaded_ = std::make_unique<Compiled>(source, std::move(targets), options);
  } else if (uses(loaded_->program, kGpu)) {
    targets.notes.push_back(text("{} is left out: this process is a fork of the one that opened it",
                                 loaded_->targets.devices[kGpu]->name()));
    legacy_ = Legacy{getpid(), std::move(source), std::move(targets), options};
  }
}

Deployment::~Deployment() { delete in_child_.load(); }

/// Null if the optional GPU is absent, or is left out for a reason that `targets` then notes.
std::unique_ptr<const Deployment::Compiled> Deployment::with_gpu(const Graph& source,
                                                                 Targets& targets,
                                                                 CompileOptions options) {
  const auto& [open, least_seconds] = targets.optional_gpu;
  if (!open) return nullptr;
  std::string name = "the GPU";
  try {
    if (least_seconds > 0 && rough_seconds(source, targets.sizes) < least_seconds) {
      targets.notes.emplace_back("the model is too small to gain from a GPU, so none was opened");
      return nullptr;
    }
    const std::shared_ptr<const Device> gpu = open();
    if (!gpu) return nullptr;
    name = gpu->name();
    Targets all = targets;
    // A pin may have named it already.
    all.reserved -= std::erase_if(all.devices, [&](const auto& d) { return d->name() == name; });
    all.devices.insert(all.devices.begin() + kGpu, gpu);
    return std::make_unique<Compiled>(source, std::move(all), options);
  } catch (const Error& error) {
    // If the fault is the model's, it comes up again without the GPU.
    targets.notes.push_back(text("{} is left out: {}", name, error.message()));
    return nullptr;
  }
}

// It takes no lock, since a further fork could inherit one. Of threads that race, the first wins.
const Deployment::Compiled& Deployment::current() const {
  if (!legacy_ || legacy_->parent == getpid()) return *loaded_;
  const Compiled* first = in_child_;
  if (first) return *first;
  auto own = std::make_unique<Compiled>(legacy_->source, legacy_->targets, legacy_->options);
  return in_child_.compare_exchange_strong(first, own.get()) ? *own.release() : *first;
}

}  // namespace pippin
