#pragma once

// A model's description of its inputs and outputs, which Core ML calls features.

#include <string_view>

#include "import/protobuf.h"
#include "import/traits.h"

namespace pippin::importer::coreml {

struct Feature {
  explicit Feature(const Message& description);

  /// With a negative size for each axis that is flexible.
  Extents shape() const;

  std::string_view name;
  /// Empty for what is no tensor, such as a label. A number is a tensor of shape [1].
  std::optional<DType> dtype;
  PortTraits traits;
  /// For an optional input: each of its elements, if it is left out.
  std::optional<double> fill;
};

/// Null if there is none.
const Feature* find_feature(const std::vector<Feature>& features, std::string_view name);

}  // namespace pippin::importer::coreml
