#include "runtime/executable.h"

#include <algorithm>

#include "ir/verifier.h"
#include "passes/passes.h"
#include "runtime/arguments.h"
#include "runtime/session.h"

namespace pippin {
namespace {

/// Each idle session holds an arena.
constexpr size_t kMaxIdleSessions = 8;

TensorSpec spec_of(const std::string& name, const Type& type) {
  TensorSpec spec{name, type.dtype, {}};
  for (const Dim& dim : type.shape) {
    spec.shape.push_back(dim.is_constant()
                             ? Dimension{dim.value(), {}}
                             : Dimension{-1, dim.as_symbol().value_or(to_string(dim))});
  }
  return spec;
}

Graph prepare(Graph graph, const Device& device, CompileOptions options) {
  verify(graph);
  const bool rounds_each_op = options.precision == Precision::declared;
  if (!rounds_each_op) graph = drop_marks(graph);
  if (options.optimise) graph = simplify(std::move(graph));
  if (options.optimise && !rounds_each_op) graph = raise_composites(graph);
  graph = expand(std::move(graph), [&](Value node) { return device.supports(node); });
  if (options.optimise) graph = simplify(std::move(graph));
  verify(graph);
  return graph;
}

}  // namespace

Executable::Executable(std::string name, ImportedModel model, const Device& device,
                       CompileOptions options)
    : name(std::move(name)),
      device(device.name()),
      metadata(std::move(model.metadata)),
      classes(std::move(model.classes)),
      source_ops(describe_kernel({}, model.graph.nodes()).origins),
      compiled(device.compile(prepare(std::move(model.graph), device, options))) {
  for (const Value input : compiled->graph().inputs()) {
    TensorSpec& spec = inputs.emplace_back(spec_of(input.as<Input>()->name, input.type()));
    if (model.pictures.contains(spec.name)) spec.pixels = model.pictures.at(spec.name);
  }
  for (const Output& output : compiled->graph().outputs()) {
    outputs.push_back(spec_of(output.name, output.value.type()));
  }
  idle_sessions_.reserve(kMaxIdleSessions);
}

Executable::~Executable() = default;

// The lock is only ever tried: in the child of a fork, its holder may not exist.
void Executable::run(std::span<const TensorView> input_views,
                     std::span<const TensorView> output_views) const {
  std::unique_ptr<Session> session;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock && !idle_sessions_.empty()) {
    session = std::move(idle_sessions_.back());
    idle_sessions_.pop_back();
  }
  if (!session) session = std::make_unique<Session>(*this);
  session->run(input_views, output_views);
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && idle_sessions_.size() < kMaxIdleSessions)
    idle_sessions_.push_back(std::move(session));
}

std::vector<Extents> Executable::output_shapes(std::span<const TensorView> input_views) const {
  return within(name, [&] {
    const Bindings bindings = check_inputs(compiled->graph(), input_views);
    std::vector<Extents> shapes;
    for (const Output& output : compiled->graph().outputs()) {
      shapes.push_back(evaluate(output.value.shape(), bindings));
    }
    return shapes;
  });
}

std::vector<Tensor> Executable::run(std::span<const TensorView> input_views) const {
  std::vector<Tensor> results;
  for (const Extents& shape : output_shapes(input_views)) {
    within(name, [&] { results.emplace_back(outputs[results.size()].dtype, shape); });
  }
  run(input_views, std::vector<TensorView>(results.begin(), results.end()));
  return results;
}

}  // namespace pippin
