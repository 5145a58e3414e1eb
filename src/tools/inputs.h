#pragma once

// A model's inputs, from a command line's arguments.

#include <map>
#include <span>
#include <string>

#include "pippin/model.h"

namespace pippin {

using Inputs = std::map<std::string, Tensor>;
using Shapes = std::map<std::string, Extents>;

enum class PictureSize : uint8_t { fitted, kept };

/// Reads arguments of the form `NAME=FILE` or `FILE`, telling formats by their content. A .npz or
/// safetensors file without a name gives all of its arrays, under their own names. Whether the
/// inputs suit the model is for its run to check.
///
/// A picture whose size the model doesn't offer is fitted to its usual one, and a note says how.
Inputs read_inputs(const Model& model, std::span<const std::string> arguments,
                   std::vector<std::string>& notes, PictureSize size = PictureSize::fitted);

/// An empty name stands for a model's only input.
struct NamedShape {
  std::string name;
  Extents shape;
};

/// Reads `NAME=1x128` or `1x128`.
NamedShape parse_shape(const std::string& argument);

/// Adds seeded random values for the inputs that are missing and not optional. A dynamic axis takes
/// its size from `shapes`, or else from another input with the same symbol, and failing that is 1.
void add_random_inputs(Inputs& inputs, std::span<const TensorSpec> specs,
                       std::span<const NamedShape> shapes);

NamedViews views_of(const Inputs& inputs);

}  // namespace pippin
