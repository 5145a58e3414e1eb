#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "import/ggml/tensor.h"

namespace pippin {

/// A case's list, such as "type=f16,ne_a=[128,2,2,2],v=0,split". Asking for one that is missing or
/// of another form throws.
class Parameters {
 public:
  explicit Parameters(std::string_view list);

  bool has(std::string_view key) const { return values_.contains(key); }

  std::string_view word(std::string_view key);
  /// It fits an i32.
  int64_t integer(std::string_view key, int64_t least = 1);
  bool flag(std::string_view key);
  /// For those that only some revisions of llama.cpp print.
  bool optional_flag(std::string_view key) { return has(key) && flag(key); }
  float real(std::string_view key);
  const ggml::ElementType& type(std::string_view key);
  /// `count` integers in brackets. The rest of the result is ones.
  ggml::PerAxis list(std::string_view key, size_t count = 4, int64_t least = 1);

  /// Throws if one was never asked for, since the case might then mean something else.
  void check_all_are_used() const;

 private:
  std::map<std::string_view, std::string_view> values_;
  std::set<std::string_view> used_;
};

}  // namespace pippin
