#pragma once

// What a function of an ML Program says of itself.

#include "import/coreml/program.h"
#include "import/translation.h"

namespace pippin::importer::coreml {

/// An output of a function, and the variable that holds it.
struct Port {
  std::string_view name;
  std::string_view variable;
};

/// A classifier's label and dictionary are no tensors. So its probabilities become an output under
/// the dictionary's name, and the labels go beside them.
std::vector<Port> output_ports(const Block& body);

bool is_supported(std::string_view op_type);

}  // namespace pippin::importer::coreml
