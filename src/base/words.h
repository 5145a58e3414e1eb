#pragma once

#include <cctype>
#include <string>
#include <string_view>

namespace pippin {

/// For the words and extensions that are read in either case.
inline std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

}  // namespace pippin
