#include "runtime/executable.h"

#include <algorithm>

#include "ir/verifier.h"
#include "ops/control.h"
#include "runtime/arguments.h"
#include "runtime/session.h"
#include "runtime/variants.h"

namespace pippin {
namespace {

bool follows_from(const Dim& dim, const Symbols& known) {
  Symbols used;
  dim.collect_symbols(used);
  return std::ranges::includes(known, used);
}

Symbols input_symbols(const Graph& graph) {
  Symbols symbols;
  for (const Value input : graph.inputs()) input->op.collect_symbols(symbols);
  return symbols;
}

/// A size that only a run can find is called after its place.
TensorSpec spec_of(const std::string& name, const Type& type, const Symbols& known,
                   const std::map<std::string, PortTraits>& traits) {
  TensorSpec spec{name, type.dtype, {}};
  for (const Dim& dim : type.shape) {
    spec.shape.push_back(dim.is_constant() ? Dimension{dim.value(), {}}
                         : follows_from(dim, known)
                             ? Dimension{-1, dim.as_symbol().value_or(to_string(dim))}
                             : Dimension{-1, text("{}_{}", name, spec.shape.size())});
  }
  if (const auto found = traits.find(name); found != traits.end()) {
    spec.pixels = found->second.pixels;
    spec.is_optional = found->second.fallback.has_value();
  }
  return spec;
}

void list_nodes(const Graph& graph, std::vector<Value>& nodes) {
  for (const Value node : graph.nodes()) {
    nodes.push_back(node);
    for (const Subgraph& inner : subgraphs_of(node->op)) list_nodes(*inner, nodes);
  }
}

Origins source_ops_of(const Graph& graph) {
  std::vector<Value> nodes;
  list_nodes(graph, nodes);
  return describe_kernel({}, std::move(nodes)).origins;
}

/// A flexible input is taken to have its usual shape, or failing that a batch of one.
Targets with_typical_sizes(Targets targets, const Graph& graph,
                           const std::map<std::string, PortTraits>& input_traits) {
  for (const Value input : graph.inputs()) {
    const auto traits = input_traits.find(input.as<Input>()->name);
    const Extents usual = traits == input_traits.end() ? Extents() : traits->second.usual_shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const auto symbol = input.dim(axis).as_symbol();
      if (symbol && std::ssize(usual) == input.rank()) {
        targets.sizes.known.try_emplace(*symbol, usual[axis]);
      } else if (symbol && axis == 0 && input.rank() > 1) {
        targets.sizes.known.try_emplace(*symbol, 1);
      }
    }
  }
  return targets;
}

std::unique_ptr<Deployment> deploy(Graph&& graph, const Origins& source_ops, Targets targets,
                                   CompileOptions options) {
  verify(graph);
  for (const Pin& pin : targets.pins) {
    if (std::ranges::any_of(source_ops, [&](const auto& op) { return matches(pin, *op); }))
      continue;
    throw Error(text("the pin \"{}\" matches no op", pin.pattern),
                "a plan lists the ops' types and names");
  }
  return std::make_unique<Deployment>(std::move(graph), std::move(targets), options);
}

}  // namespace

Executable::Executable(std::string name, ImportedModel model, const Device& device,
                       CompileOptions options)
    : Executable(std::move(name), std::move(model),
                 Targets{{std::shared_ptr<const Device>(&device, [](const Device*) {})}}, options) {
}

Executable::Executable(std::string name, ImportedModel model, Targets allowed,
                       CompileOptions options)
    : name(std::move(name)),
      precision(options.precision),
      input_traits(std::move(model.input_traits)),
      output_traits(std::move(model.output_traits)),
      metadata(std::move(model.metadata)),
      classes(std::move(model.classes)),
      source_ops(source_ops_of(model.graph)) {
  if (model.deferred) {
    inputs = model.deferred->inputs;
    outputs = model.deferred->outputs;
    variants = std::make_unique<Variants>(model.deferred, std::move(allowed), options);
    return;
  }
  deployment_ = deploy(std::move(model.graph), source_ops,
                       with_typical_sizes(std::move(allowed), model.graph, input_traits), options);
  const Graph& graph = program().graph();
  const Symbols known = input_symbols(graph);
  for (const Value input : graph.inputs()) {
    auto& list = inputs.size() + model.state_count < graph.inputs().size() ? inputs : states;
    list.push_back(spec_of(input.as<Input>()->name, input.type(), known, input_traits));
  }
  for (size_t i = 0; i + model.state_count < graph.outputs().size(); ++i) {
    const Output& output = graph.outputs()[i];
    outputs.push_back(spec_of(output.name, output.value.type(), known, output_traits));
  }
}

Executable::~Executable() { drop_idle_sessions(); }

const Deployment& Executable::deployment() const {
  if (deployment_) return *deployment_;
  throw Error(text("the model's graph depends on {}, so it exists only within a run",
                   variants->model().question),
              "export the model with constants and fixed shapes in their place");
}

void Executable::drop_idle_sessions() const {
  if (variants) variants->clear();
  for (std::atomic<Session*>& slot : idle_sessions_) delete slot.exchange(nullptr);
}

std::vector<TensorView> Executable::arguments(NamedViews named, const State& state) const {
  return within(name, [&] {
    for (const auto& [input, traits] : input_traits) {
      if (traits.fallback) named.try_emplace(input, traits.fallback->view);
    }
    std::vector<TensorView> views = in_order(named, inputs, "input");
    if (state.empty() && !states.empty()) {
      throw Error("the model keeps state between runs, but was given none",
                  "make one with new_state(), and pass it to each run");
    }
    for (const TensorView& view : in_order({state.begin(), state.end()}, states, "state")) {
      views.push_back(view);
    }
    return views;
  });
}

Bindings Executable::checked_sizes(std::span<const TensorView> input_views) const {
  Bindings sizes = check_inputs(program().graph(), input_views);
  for (const Requirement& requirement : program().rounds()[0].requirements)
    requirement.enforce(sizes);
  return sizes;
}

std::vector<Extents> Executable::output_shapes(std::span<const TensorView> input_views) const {
  return within(name, [&] {
    if (variants) return variants->suited_to(input_views)->output_shapes(input_views);
    const Bindings sizes = checked_sizes(input_views);
    const Symbols known = input_symbols(program().graph());
    std::vector<Extents> shapes;
    for (const TensorSpec& spec : outputs) {
      const Shape& shape = program().graph().outputs()[shapes.size()].value.shape();
      if (!std::ranges::all_of(shape, [&](const Dim& dim) { return follows_from(dim, known); })) {
        throw Error(text("the shape of output \"{}\" depends on the inputs' elements", spec.name),
                    "let Model::run allocate the outputs");
      }
      shapes.push_back(evaluate(shape, sizes));
    }
    return shapes;
  });
}

template <class Body>
void Executable::with_session(const Body& body) const {
  std::unique_ptr<Session> session;
  for (std::atomic<Session*>& slot : idle_sessions_) {
    if (!session && slot != nullptr) session.reset(slot.exchange(nullptr));
  }
  if (!session) session = std::make_unique<Session>(*this);
  body(*session);
  // Each slot takes the session at hand and gives up its own, so the latest is used first.
  for (std::atomic<Session*>& slot : idle_sessions_) {
    if (session) session.reset(slot.exchange(session.release()));
  }
}

void Executable::run(std::span<const TensorView> input_views,
                     std::span<const TensorView> output_views) const {
  with_session([&](Session& session) { session.run(input_views, output_views); });
}

std::vector<Tensor> Executable::run(std::span<const TensorView> input_views) const {
  return run_with_some(input_views, {});
}

std::vector<Tensor> Executable::run_with_some(std::span<const TensorView> input_views,
                                              const NamedViews& given) const {
  std::vector<Tensor> results;
  with_session([&](Session& session) { results = session.run_with_some(input_views, given); });
  return results;
}

}  // namespace pippin
