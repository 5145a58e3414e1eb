#pragma once

// What a Core ML `Model` message says around its program.

#include "import/coreml/program.h"
#include "pippin/signature.h"

namespace pippin::importer::coreml {

/// The sizes that an axis may have, both ends included.
struct SizeRange {
  int64_t least = 0;
  std::optional<int64_t> most;
};

/// What the description adds to an input's type in the program.
struct Feature {
  Pixels pixels = Pixels::none;
  /// One for each axis, or none. Enumerated shapes give the range that they span.
  std::vector<SizeRange> ranges;
};

struct ProgramModel {
  Function function;
  std::map<std::string_view, Feature> features;
  Metadata metadata;
};

/// Whether a file's message is a Core ML model of any kind.
bool is_model(const Message& message);

/// Reads the function called `function`, or the default one if that is empty. Throws, saying what
/// the model is instead, unless it is an ML Program.
ProgramModel read_model(const Message& message, std::string_view function);

}  // namespace pippin::importer::coreml
