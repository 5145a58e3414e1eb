#include "tools/compare/subject.h"

#include <algorithm>

#include "base/narrowing.h"
#include "runtime/variants.h"
#include "tools/compare/partners.h"

namespace pippin {
namespace {

Settings settings_of(const Configuration& configuration) {
  Settings settings(configuration.options);
  const std::vector<std::string_view> passes = parse_passes(configuration.passes);
  for (size_t i = 0; i < kPassNames.size(); ++i)
    settings.compile.skips[i] = std::ranges::count(passes, kPassNames[i]) == 0;
  return settings;
}

}  // namespace

std::string_view name_of(Precision precision) {
  constexpr std::array<std::string_view, 4> kNames = {"auto", "f32", "declared", "bf16"};
  return kNames[static_cast<size_t>(precision)];
}

std::vector<std::string_view> parse_passes(std::string_view list) {
  if (list == "none") return {};
  std::set<std::string_view> named;
  for (size_t start = 0; list != "all" && start <= list.size();) {
    const std::string_view name = list.substr(start, list.find(',', start) - start);
    if (std::ranges::count(kPassNames, name) == 0) {
      throw Error(text("there is no pass \"{}\"", name),
                  text("choose all, none, or some of {}", joined(kPassNames, ",")));
    }
    named.insert(name);
    start += name.size() + 1;
  }
  std::vector<std::string_view> passes(kPassNames.begin(), kPassNames.end());
  std::erase_if(passes,
                [&](std::string_view name) { return list != "all" && !named.contains(name); });
  return passes;
}

std::vector<const SourceTensor*> Specimen::activations() const {
  const Graph& graph = source.graph;
  std::vector<bool> is_needed(graph.size());
  for (const Output& output : graph.outputs()) is_needed[output.value->id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!is_needed[(*node)->id] && !(*node)->op.flags().control) continue;
    for (const Value operand : (*node)->operands) is_needed[operand->id] = true;
  }
  const std::vector<bool> is_constant = constant_nodes(graph);
  std::vector<const SourceTensor*> tensors;
  for (const SourceTensor& tensor : source.tensors) {
    const int id = tensor.value->id;
    if (is_needed[id] && !is_constant[id] && !tensor.value.as<Input>()) tensors.push_back(&tensor);
  }
  return tensors;
}

bool Specimen::is_coarse() const {
  return compile.precision == Precision::bf16 ||
         std::ranges::any_of(activations(), [](const SourceTensor* tensor) {
           return tensor->declared != DType::boolean && size_of(tensor->declared) <= 2;
         });
}

Subject::Subject(Configuration configuration)
    : configuration_(std::move(configuration)),
      settings_(settings_of(configuration_)),
      model_(within(configuration_.model.string(), [&] {
        return std::make_shared<Executable>(configuration_.model.string(), import(),
                                            settings_.targets, settings_.compile);
      })) {}

std::string Subject::description() const {
  const auto& [model, options, passes] = configuration_;
  std::string words = text("{} on {}, precision {}", model.string(), settings_.devices,
                           name_of(settings_.compile.precision));
  if (passes != "all") words += text(", passes {}", passes);
  for (const Pin& pin : options.pins) words += text(", pin {}={}", pin.pattern, pin.device);
  if (options.memory_limit > 0) words += text(", memory limit {}", options.memory_limit);
  return options.borrow_weights ? words + ", weights borrowed" : words;
}

ImportedModel Subject::import() const {
  return import_model(configuration_.model, configuration_.options.function);
}

std::vector<Tensor> Subject::arguments(std::span<const NamedTensor> inputs) const {
  const std::vector<TensorSpec>& specs = model_.inputs();
  const std::vector<const TensorSpec*> partners = partners_of(inputs, specs);
  Inputs own;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec* spec = partners[i];
    const auto& [name, tensor] = inputs[i];
    Tensor& argument = own[spec ? spec->name : name] = tensor;
    if (!spec || spec->dtype == tensor.dtype() || is_float(spec->dtype) != is_float(tensor.dtype()))
      continue;
    argument = converted(tensor, spec->dtype);
    check(holds_values_of(argument, tensor),
          "input \"{}\" has {} values that don't fit the {} of {}", spec->name, tensor.dtype(),
          spec->dtype, configuration_.model.string());
  }
  const State zeros = model_.new_state();
  std::vector<Tensor> tensors;
  for (const TensorView& view : executable_of(model_).arguments(views_of(own), zeros))
    tensors.push_back(Tensor::copy_of(view));
  return tensors;
}

std::vector<NamedTensor> Subject::run(std::span<const NamedTensor> inputs) const {
  std::vector<NamedTensor> outputs;
  for (const Tensor& result : executable_of(model_).run(views_of(arguments(inputs))))
    outputs.push_back({model_.outputs()[outputs.size()].name, result});
  return outputs;
}

Specimen Subject::specimen(std::span<const NamedTensor> inputs) const {
  Specimen specimen{import(),
                    arguments(inputs),
                    {std::make_shared<Model>(model_), &executable_of(model_)},
                    settings_.compile};
  const std::vector<TensorView> views = views_of(specimen.arguments);
  while (specimen.source.deferred) {
    specimen.source = specimen.source.deferred->import_for(views);
    specimen.whole = specimen.whole->variants->suited_to(views);
  }
  return specimen;
}

}  // namespace pippin
