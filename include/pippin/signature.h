#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pippin/dtype.h"

namespace pippin {

/// One axis of a model's input or output.
struct Dimension {
  int64_t size = -1;  ///< Negative if it is only known at run time.
  std::string name;   ///< For such an axis, its symbol, or an expression over the inputs' symbols.
};

/// The channels of an input or output that stands for a picture: [1, channels, height, width], 0 to
/// 255.
enum class Pixels : uint8_t { none, gray, rgb, bgr };

struct TensorSpec {
  std::string name;
  DType dtype = DType::f32;
  std::vector<Dimension> shape;
  Pixels pixels = Pixels::none;
  bool is_optional = false;  ///< For an input: the model has a value for it, if it is left out.
};

/// A classifier's classes. `labels[i]` names element `i` of the output called `output`.
struct Classes {
  std::string output;
  std::vector<std::string> labels;
};

/// "author", "license", "description", "version" where the file has them, and user-defined keys.
using Metadata = std::map<std::string, std::string>;

}  // namespace pippin
