#include "pippin/trainable.h"

#include <algorithm>

#include "api/promotion.h"
#include "base/narrowing.h"
#include "import/import.h"
#include "import/source_model.h"
#include "ops/elementwise.h"
#include "ops/views.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "passes/straight_through.h"
#include "passes/substitute.h"

namespace pippin {
namespace {

struct Weight {
  FilePlace place;
  Literal literal;
};

TensorSpec spec_of(const std::string& name, const Type& type) {
  TensorSpec spec{name, type.dtype, {}};
  for (const Dim& dim : type.shape) {
    spec.shape.push_back(dim.is_constant()
                             ? Dimension{dim.value(), {}}
                             : Dimension{-1, dim.as_symbol().value_or(to_string(dim))});
  }
  return spec;
}

std::optional<FilePlace> place_of(Value node) {
  const auto* constant = node.as<Constant>();
  return constant && is_float(node.dtype()) ? FilePlace::of(constant->value) : std::nullopt;
}

ImportedModel traceable_model(const std::filesystem::path& path, const std::string& function) {
  ImportedModel model = import_model(path, function);
  check(!model.deferred, "its graph depends on its inputs, so it cannot be traced");
  check(model.state_count == 0, "it keeps state between runs, so it cannot be traced");
  model.graph = drop_marks(model.graph);
  for (const Value node : model.graph.nodes()) {
    check(!node->op.flags().control,
          "{} branches, runs as a loop or has a size that depends on elements, so it has no "
          "gradient and the model cannot be traced",
          describe(node->origins));
  }
  return model;
}

/// A traced array, as a value of the type that the model declares.
Value as_declared(const Array& x, DType dtype) {
  check(is_float(x.dtype()) == is_float(dtype), "it has type {}, but the model takes {}", x.dtype(),
        dtype);
  return cast(Trace::current().value_of(x), dtype);
}

/// Gives the symbols of `declared` the sizes of `x`, which become conditions of the trace.
void match_shape(const Array& x, const Shape& declared, Bindings& sizes) {
  Extents found;
  for (const Array& size : x.shape()) found.push_back(static_cast<int64_t>(size));
  const auto fits = [&](int64_t size, const Dim& dim) {
    if (const auto symbol = dim.as_symbol()) sizes.try_emplace(*symbol, size);
    return dim.evaluate(sizes) == size;
  };
  check(std::ranges::equal(found, declared, fits), "it has shape {}, but the model takes {}", found,
        declared);
}

/// Whether a gradient could be asked of it: an argument is only differentiated by way of a node.
bool may_vary(const Array& x) {
  Value value = Trace::current().value_of(x);
  if (is_widening(value)) value = value.operand(0);
  return is_float(value.dtype()) && !value->operands.empty();
}

/// Appends the graph's nodes to the running trace, and returns its outputs.
std::vector<Array> inlined(const Graph& graph, const std::map<std::string, Value>& inputs) {
  Graph& into = Trace::current().graph();
  std::vector<Value> copies;
  for (const Value node : graph.nodes()) {
    if (const auto* input = node.as<Input>()) {
      copies.push_back(inputs.at(input->name));
      continue;
    }
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(copies[operand->id]);
    into.set_origins(node->origins);
    copies.push_back(into.add(node->op, std::move(operands)));
  }
  into.set_origins({});
  std::vector<Array> outputs;
  for (const Output& output : graph.outputs())
    outputs.push_back(exact(widen(copies[output.value->id]), output.value.dtype()));
  return outputs;
}

}  // namespace

struct TrainableModel::Source {
  Source(const std::filesystem::path& path, const std::string& function)
      : name(path.string()), model(traceable_model(path, function)), files(path) {
    for (const Value input : model.graph.inputs()) {
      TensorSpec& spec = inputs.emplace_back(spec_of(input.as<Input>()->name, input.type()));
      spec.is_optional = fallback_for(spec.name) != nullptr;
    }
    for (const Output& output : model.graph.outputs())
      outputs.push_back(spec_of(output.name, output.value.type()));
    std::set<FilePlace> listed;
    for (const Value node : model.graph.nodes()) {
      const auto place = place_of(node);
      const std::string own = place && node.rank() > 0 ? files.name_of(node, *place) : "";
      if (own.empty() || by_name.contains(own) || !listed.insert(*place).second) continue;
      by_name.emplace(own, Weight{*place, node.as<Constant>()->value});
      weights.push_back(spec_of(own, node.type()));
    }
  }

  const Literal* fallback_for(const std::string& input) const {
    const auto found = model.input_traits.find(input);
    const bool has_one = found != model.input_traits.end() && found->second.fallback;
    return has_one ? &*found->second.fallback : nullptr;
  }

  const Weight& weight(const std::string& wanted) const {
    if (const auto found = by_name.find(wanted); found != by_name.end()) return found->second;
    throw Error(text("the model has no weight called \"{}\"", wanted),
                "it lists those that it has");
  }

  std::string name;
  ImportedModel model;
  SourceModel files;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<TensorSpec> weights;
  std::map<std::string, Weight> by_name;
};

TrainableModel::TrainableModel(const std::filesystem::path& path, const std::string& function)
    : source_(within(path.string(), [&] { return std::make_shared<Source>(path, function); })) {}

const std::vector<TensorSpec>& TrainableModel::inputs() const { return source_->inputs; }
const std::vector<TensorSpec>& TrainableModel::outputs() const { return source_->outputs; }
const std::vector<TensorSpec>& TrainableModel::weights() const { return source_->weights; }

Tensor TrainableModel::read_weight(const std::string& name) const {
  const TensorView& stored = source_->weight(name).literal.view;
  const Tensor copy(widened(stored.dtype), stored.shape);
  copy_elements(stored, copy);
  return copy;
}

std::vector<Array> TrainableModel::operator()(const NamedArrays& inputs,
                                              const NamedArrays& weights) const {
  return within(source_->name, [&] {
    const Graph& whole = source_->model.graph;
    std::map<std::string, Value> given;
    std::set<std::string> varying;
    Bindings sizes;
    const auto take = [&](const std::string& key, const Array& x, const Type& type) {
      within(key, [&] {
        match_shape(x, type.shape, sizes);
        given[key] = reshape(as_declared(x, type.dtype), shape_of(evaluate(type.shape, sizes)));
      });
      if (may_vary(x)) varying.insert(key);
      return key;
    };
    const auto input_key = [](const std::string& name) { return text("input \"{}\"", name); };
    for (const auto& entry : inputs) {
      check(std::ranges::count(source_->inputs, entry.first, &TensorSpec::name) > 0,
            "the model has no {}", input_key(entry.first));
    }
    for (const Value input : whole.inputs()) {
      const std::string& name = input.as<Input>()->name;
      const Literal* fallback = source_->fallback_for(name);
      check(inputs.contains(name) || fallback, "{} is missing", input_key(name));
      take(input_key(name), inputs.contains(name) ? inputs.at(name) : Array(fallback->view),
           input.type());
    }
    std::map<FilePlace, std::string> keys;
    for (const auto& [name, x] : weights) {
      const auto& [place, literal] = source_->weight(name);
      const Type type{literal.view.dtype, shape_of(literal.view.shape)};
      keys[place] = take(text("weight \"{}\"", name), x, type);
    }

    // The passes that a traced function skips run here, with the weights as further inputs.
    std::map<std::string, Value> added;
    const Graph opened = rebuild(substituted(whole, substitution_of(sizes)),
                                 [&](Value node, Graph& graph, std::vector<Value> operands) {
                                   if (const auto* input = node.as<Input>())
                                     return graph.input(input_key(input->name), node.type());
                                   const auto place = place_of(node);
                                   if (!place || !keys.contains(*place))
                                     return graph.add(node->op, std::move(operands));
                                   const std::string& key = keys.at(*place);
                                   if (!added.contains(key))
                                     added[key] = graph.input(key, given.at(key).type());
                                   return reshape(added[key], node.shape());
                                 });
    Graph passable = with_straight_through(opened, varying);
    return inlined(raise_composites(simplify(raise_quantized(std::move(passable)))), given);
  });
}

void TrainableModel::save(const std::filesystem::path& path, const NamedViews& weights) const {
  within(path.string(), [&] {
    Patches patches;
    for (const auto& [name, view] : weights) {
      const auto& [place, literal] = source_->weight(name);
      const TensorView& stored = literal.view;
      check(view.memory == Memory::host, "the weight \"{}\" is in a GPU's memory", name);
      check(is_float(view.dtype) && view.shape == stored.shape,
            "the weight \"{}\" is {}{}, but the model has {}{}", name, view.dtype, view.shape,
            stored.dtype, stored.shape);
      copy_elements(view, patches[place] = Tensor(stored.dtype, stored.shape));
      check(holds_values_of(patches[place], view), "the weight \"{}\" overflows the model's {}",
            name, stored.dtype);
    }
    source_->files.save_copy(path, patches);
  });
}

}  // namespace pippin
