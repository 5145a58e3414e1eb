#include "tools/kernel_sources.h"

#include <algorithm>

#include "api/options.h"
#include "devices/gpu/gpu_device.h"
#include "devices/reference/reference_device.h"
#include "runtime/precision.h"

namespace pippin {
namespace {

/// Takes what a GPU would, and keeps the source. What it compiles is never run.
class Printer final : public Device {
 public:
  Printer(gpu::Dialect dialect, std::vector<gpu::Source>& sources)
      : dialect_(dialect), sources_(sources) {}

  std::string_view name() const override { return "gpu"; }
  bool supports(Value node) const override { return gpu::supports(node); }

  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const override {
    const gpu::Options options{dialect_ == gpu::Dialect::cuda && may_narrow(precision)};
    for (gpu::Source& source : gpu::sources_of(graph, dialect_, options)) {
      if (std::ranges::count(sources_, source.text, &gpu::Source::text) == 0)
        sources_.push_back(std::move(source));
    }
    return make_reference_device()->compile(std::move(graph), precision);
  }

 private:
  gpu::Dialect dialect_;
  std::vector<gpu::Source>& sources_;
};

}  // namespace

gpu::Dialect parse_dialect(const std::string& name) {
  check(name == "cuda" || name == "opencl", "expected cuda or opencl, but found \"{}\"", name);
  return name == "cuda" ? gpu::Dialect::cuda : gpu::Dialect::opencl;
}

KernelSources kernel_sources(const std::filesystem::path& model, gpu::Dialect dialect,
                             const Options& options) {
  KernelSources report{model};
  Targets targets{{std::make_shared<Printer>(dialect, report.sources), make_reference_device()}};
  // The GPU is free, so it takes all that it can.
  targets.rate = [](const Device& device, Unit unit, bool) {
    return device.name() == "gpu" || unit == Unit::transfer ? 0.0 : 1.0;
  };
  const CompileOptions compile{precision_of(options)};
  within(model.string(), [&] {
    const Executable compiled("", import_model(model, options.function), targets, compile);
  });
  return report;
}

}  // namespace pippin
