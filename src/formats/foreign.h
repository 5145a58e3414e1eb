#pragma once

// What people give in the place of a model or an input, so that an error can call it by its name.

#include <optional>
#include <string_view>

namespace pippin {

struct ForeignFormat {
  size_t offset;
  std::string_view magic;
  std::string_view name;  ///< Such as "a gzip archive".
  /// What to do, if it was given as a model and as an input. Empty if it is seldom taken for one.
  std::string_view hint_for_model;
  std::string_view hint_for_input;
};

std::optional<ForeignFormat> foreign_format_of(std::string_view file);

}  // namespace pippin
