#include "tools/inputs.h"

#include <algorithm>
#include <charconv>
#include <random>

#include "formats/foreign.h"
#include "formats/npy.h"
#include "formats/picture.h"
#include "formats/safetensors.h"
#include "formats/zip.h"
#include "import/files.h"
#include "runtime/executable.h"
#include "tools/fitting.h"

namespace pippin {
namespace {

/// `NAME=VALUE`, or `VALUE` alone.
struct Assignment {
  std::string name;
  std::string value;
};

Assignment split(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) return {"", argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

template <class Named>
std::string quoted_names(const Named& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(text("\"{}\"", item.name));
  return names.empty() ? "none" : joined(names);
}

/// An empty name stands for the only input.
const TensorSpec& input_named(std::span<const TensorSpec> specs, const std::string& name) {
  if (name.empty()) {
    if (specs.size() == 1) return specs.front();
    throw Error(text("names no input, but the model has {}", specs.size()),
                text("put NAME= in front; its inputs are {}", quoted_names(specs)));
  }
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found != specs.end()) return *found;
  throw Error(text("the model has no input \"{}\"", name),
              text("its inputs are {}", quoted_names(specs)));
}

/// With a name, only the array of that name, or else the only array. A lone array is for a lone
/// input, whatever it is called.
std::vector<NamedTensor> select(std::vector<NamedTensor> arrays, const std::string& name,
                                std::span<const TensorSpec> specs) {
  if (name.empty() && arrays.size() == 1 && specs.size() == 1) arrays[0].name = specs[0].name;
  if (name.empty()) return arrays;
  const auto found =
      arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, name, &NamedTensor::name);
  if (found != arrays.end()) return {{name, found->tensor}};
  throw Error(text("holds no array \"{}\"", name), text("its arrays are {}", quoted_names(arrays)));
}

Tensor as_input(Tensor picture, const TensorSpec& input, const PortTraits& traits,
                std::vector<std::string>& notes, PictureSize size) {
  if (size == PictureSize::fitted && !traits.offers(picture.shape())) {
    const auto [pixels, how] = fit_picture(picture, traits.usual_shape[2], traits.usual_shape[3]);
    notes.push_back(text("the picture for input \"{}\" was {}", input.name, how));
    picture = pixels;
  }
  Tensor converted(input.dtype, picture.shape());
  copy_elements(picture, converted);
  return converted;
}

[[noreturn]] void refuse_unknown(std::string_view file) {
  check(!file.empty(), "is empty");
  importer::refuse_placeholder(file);
  if (const auto format = foreign_format_of(file); format && !format->hint_for_input.empty()) {
    throw Error(text("is {}, which is not supported", format->name),
                std::string(format->hint_for_input));
  }
  throw Error("is not a .npy, .npz, safetensors, PNG or JPEG file",
              "text and raw bytes have no type or shape; save the array with numpy.save");
}

std::vector<NamedTensor> read_file(const Executable& model, const Assignment& source,
                                   std::vector<std::string>& notes, PictureSize size) {
  const std::span<const TensorSpec> specs = model.inputs;
  const std::shared_ptr<const Storage> storage = Storage::map(source.value);
  const StoredBytes file{storage, storage->chars()};
  if (is_zip(file.chars)) return select(read_npz_for(file, source.name), source.name, specs);
  if (is_safetensors(file.chars)) return select(read_safetensors(file), source.name, specs);
  if (is_npy(file.chars)) {
    return {{source.name.empty() ? input_named(specs, "").name : source.name, read_npy(file)}};
  }
  if (is_picture(file.chars)) {
    const TensorSpec& input = input_named(specs, source.name);
    const Tensor picture = read_picture(file.chars, input, &notes);
    return {{input.name, as_input(picture, input, model.input_traits.at(input.name), notes, size)}};
  }
  refuse_unknown(file.chars);
}

Extents parse_sizes(std::string_view sizes) {
  Extents shape;
  for (size_t start = 0; start <= sizes.size();) {
    const std::string_view word = sizes.substr(start, sizes.find('x', start) - start);
    int64_t size = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), size);
    check(error == std::errc() && end == word.data() + word.size() && size >= 0,
          "expected sizes such as 1x128, but found \"{}\"", sizes);
    shape.push_back(size);
    start += word.size() + 1;
  }
  return shape;
}

/// The size of each symbol that appears in an input whose shape is in `shapes`.
std::map<std::string, int64_t> symbol_sizes(std::span<const TensorSpec> specs,
                                            const Shapes& shapes) {
  std::map<std::string, int64_t> sizes;
  for (const TensorSpec& spec : specs) {
    const auto known = shapes.find(spec.name);
    if (known == shapes.end() || known->second.size() != spec.shape.size()) continue;
    for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
      if (spec.shape[axis].size < 0) sizes.emplace(spec.shape[axis].name, known->second[axis]);
    }
  }
  return sizes;
}

/// Integers are 0 or 1, which suits masks, token types and indices into any table alike.
Tensor random_tensor(const TensorSpec& spec, const Extents& shape, std::mt19937& generator) {
  std::normal_distribution<float> normal;
  const auto draw = [&] {
    if (spec.pixels != Pixels::none) return static_cast<float>(generator() % 256);
    return is_float(spec.dtype) ? normal(generator) : static_cast<float>(generator() % 2);
  };
  Tensor tensor(spec.dtype, shape);
  const int64_t count = tensor.element_count();
  for (int64_t i = 0; i < count; ++i) write_as(spec.dtype, tensor.data(), i, draw());
  return tensor;
}

}  // namespace

Inputs read_inputs(const Model& model, std::span<const std::string> arguments,
                   std::vector<std::string>& notes, PictureSize size) {
  Inputs inputs;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    const bool is_path = std::filesystem::exists(argument, ignored);  // A path may hold a '='.
    const Assignment source = is_path ? Assignment{"", argument} : split(argument);
    within(source.value, [&] {
      for (const auto& [name, tensor] : read_file(executable_of(model), source, notes, size)) {
        check(inputs.emplace(name, tensor).second, "gives input \"{}\" a second time", name);
      }
    });
  }
  return inputs;
}

NamedShape parse_shape(const std::string& argument) {
  const Assignment shape = split(argument);
  return {shape.name, parse_sizes(shape.value)};
}

void add_random_inputs(Inputs& inputs, std::span<const TensorSpec> specs,
                       std::span<const NamedShape> shapes) {
  Shapes known;
  within("--shape", [&] {
    for (const NamedShape& asked : shapes) known[input_named(specs, asked.name).name] = asked.shape;
  });
  for (const auto& [name, tensor] : inputs) {
    const Extents& asked = known.emplace(name, tensor.shape()).first->second;
    check(asked == tensor.shape(), "input \"{}\" has shape {}, but --shape asks for {}", name,
          tensor.shape(), asked);
  }
  std::map<std::string, int64_t> sizes = symbol_sizes(specs, known);
  const auto shape_of = [&](const TensorSpec& spec) {
    if (known.contains(spec.name)) return known.at(spec.name);
    Extents shape;
    for (const Dimension& axis : spec.shape) {
      shape.push_back(axis.size >= 0 ? axis.size : sizes.emplace(axis.name, 1).first->second);
    }
    return shape;
  };

  std::mt19937 generator;
  for (const TensorSpec& spec : specs) {
    if (inputs.contains(spec.name) || (spec.is_optional && !known.contains(spec.name))) continue;
    inputs[spec.name] = within(text("input \"{}\"", spec.name),
                               [&] { return random_tensor(spec, shape_of(spec), generator); });
  }
}

NamedViews views_of(const Inputs& inputs) { return {inputs.begin(), inputs.end()}; }

}  // namespace pippin
