#include "runtime/arguments.h"

#include <algorithm>
#include <cstdlib>

namespace pippin {
namespace {

const std::string& input_name(const Graph& graph, size_t index) {
  return graph.inputs()[index].as<Input>()->name;
}

bool fits(const Extents& sizes, const Shape& shape) {
  return std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end(),
                    [](int64_t size, const Dim& dim) { return !dim.is_constant() || dim == size; });
}

std::string shape_hint(const Extents& given, const Shape& wanted) {
  if (given.size() >= 3) {
    Extents moved = given;
    std::rotate(moved.begin() + 1, moved.end() - 1, moved.end());
    if (fits(moved, wanted))
      return "this looks like channels-last data; move the last axis to position 1";
  }
  if (given.size() + 1 == wanted.size() && fits(given, {wanted.begin() + 1, wanted.end()})) {
    return "add a batch axis in front";
  }
  return {};
}

void check_view(std::string_view role, const std::string& name, const TensorView& view,
                const Type& type) {
  const std::string_view verb = role == "input" ? "takes" : "gives";
  if (view.dtype != type.dtype) {
    throw Error(text("{} \"{}\" has type {}, but the model {} {}", role, name, view.dtype, verb,
                     type.dtype),
                text("convert it to {}", type.dtype));
  }
  if (!fits(view.shape, type.shape)) {
    throw Error(text("{} \"{}\" has shape {}, but the model {} {}", role, name, view.shape, verb,
                     type.shape),
                shape_hint(view.shape, type.shape));
  }
  check(view.strides.size() == view.rank(), "{} \"{}\" has {} axes but {} strides", role, name,
        view.rank(), view.strides.size());
}

/// Holds if each axis steps over all of the axes inside it, as in every slice or transpose.
bool has_distinct_elements(const TensorView& view) {
  if (view.element_count() == 0) return true;
  const Axes order = memory_order(view.shape, view.strides);
  int64_t inner = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (view.shape[*axis] == 1) continue;
    if (std::abs(view.strides[*axis]) < inner) return false;
    inner += (view.shape[*axis] - 1) * std::abs(view.strides[*axis]);
  }
  return true;
}

Range addresses_of(const TensorView& view) {
  const Range elements = reach(view.shape, view.strides);
  const auto at = [&](int64_t element) {
    return checked_add(reinterpret_cast<intptr_t>(view.data),
                       checked_mul(element, size_of(view.dtype)));
  };
  return {at(elements.begin), at(elements.end)};
}

bool intersect(Range a, Range b) { return std::max(a.begin, b.begin) < std::min(a.end, b.end); }

bool coincide(const TensorView& a, const TensorView& b) {
  return a.data == b.data && size_of(a.dtype) == size_of(b.dtype) && a.shape == b.shape &&
         a.strides == b.strides;
}

void check_address(std::string_view role, const std::string& name, const TensorView& view) {
  const bool is_aligned = reinterpret_cast<intptr_t>(view.data) % size_of(view.dtype) == 0;
  if ((view.data && is_aligned) || view.element_count() == 0) return;
  check(view.data != nullptr, "{} \"{}\" is a null pointer", role, name);
  fail("{} \"{}\" is not aligned to its {}-byte elements", role, name, size_of(view.dtype));
}

std::string names_hint(std::span<const TensorSpec> specs, std::string_view role) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) names.push_back('"' + spec.name + '"');
  return names.empty() ? text("it has no {}s", role) : text("its {}s are {}", role, joined(names));
}

}  // namespace

size_t find_port(std::span<const TensorSpec> specs, std::string_view name, std::string_view role) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found != specs.end()) return found - specs.begin();
  throw Error(text("the model has no {} \"{}\"", role, name), names_hint(specs, role));
}

std::vector<TensorView> in_order(const NamedViews& views, std::span<const TensorSpec> specs,
                                 std::string_view role) {
  for (const auto& entry : views) find_port(specs, entry.first, role);
  std::vector<TensorView> ordered;
  ordered.reserve(specs.size());
  for (const TensorSpec& spec : specs) {
    const auto found = views.find(spec.name);
    if (found == views.end()) {
      throw Error(text("{} \"{}\" is missing", role, spec.name), names_hint(specs, role));
    }
    ordered.push_back(found->second);
  }
  return ordered;
}

Bindings check_inputs(const Graph& graph, std::span<const TensorView> inputs) {
  check(inputs.size() == graph.inputs().size(), "the model takes {} inputs, but was given {}",
        graph.inputs().size(), inputs.size());
  Bindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type& type = graph.inputs()[i].type();
    check_view("input", input_name(graph, i), inputs[i], type);
    inputs[i].element_count();
    for (int axis = 0; axis < type.rank(); ++axis) {
      const auto symbol = type.shape[axis].as_symbol();
      if (!symbol) continue;
      const int64_t earlier = bindings.try_emplace(*symbol, inputs[i].shape[axis]).first->second;
      check(earlier == inputs[i].shape[axis],
            "input \"{}\" has shape {}, but the model takes {}, and {} is already {}",
            input_name(graph, i), inputs[i].shape, type.shape, type.shape[axis], earlier);
    }
  }
  return bindings;
}

void check_outputs(const Graph& graph, const Bindings& bindings,
                   std::span<const TensorView> outputs) {
  check(outputs.size() == graph.outputs().size(), "the model gives {} outputs, but was given {}",
        graph.outputs().size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, value] = graph.outputs()[i];
    check_view("output", name, outputs[i],
               {value.dtype(), shape_of(evaluate(value.shape(), bindings))});
    check(has_distinct_elements(outputs[i]),
          "output \"{}\" has strides {}, which overlap its elements", name, outputs[i].strides);
  }
}

void check_addresses(const Graph& graph, std::span<const TensorView> inputs,
                     std::span<const TensorView> outputs, Overlaps& found) {
  auto& [aliases, ranges] = found;
  aliases.clear();
  ranges.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_address("input", input_name(graph, i), inputs[i]);
    ranges.push_back(addresses_of(inputs[i]));
  }
  for (int o = 0; o < std::ssize(outputs); ++o) {
    const TensorView& output = outputs[o];
    check_address("output", graph.outputs()[o].name, output);
    const Range written = ranges.emplace_back(addresses_of(output));
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (intersect(written, ranges[i])) aliases.push_back({o, i, coincide(output, inputs[i])});
    }
    // Strided outputs may interleave, as two columns of one matrix do.
    for (int p = 0; p < o; ++p) {
      if (!intersect(written, ranges[inputs.size() + p])) continue;
      check(output.data != outputs[p].data && !(output.is_dense() && outputs[p].is_dense()),
            "outputs \"{}\" and \"{}\" overlap", graph.outputs()[p].name, graph.outputs()[o].name);
    }
  }
}

}  // namespace pippin
