#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "devices/gpu/driver.h"

namespace pippin::gpu {

/// Every kernel runs in groups of this many threads.
inline constexpr int kThreads = 256;

/// A kernel of a `Unit`.
struct Entry {
  size_t index = 0;
  size_t words = 0;  ///< How many it takes.
};

/// What the text of kernels depends on, of all that a `Description` says.
struct Target {
  Dialect dialect;
  bool has_libraries;  ///< If so, a product needs its epilogue as a kernel too.
  bool has_warp_products;
};

/// The generated kernels of one graph.
class Unit {
 public:
  /// A kernel that is the same for all graphs has a source of its own, which is built only once.
  enum class Scope : bool { common, graph };

  struct Function {
    std::string name;
    Scope scope;
  };

  explicit Unit(Target target) : target_(target) {}

  const Target& target() const { return target_; }

  /// Adds a kernel, unless there is the same one. `fields` names its words, as in "x, sizes[2]",
  /// and `body` finds them in `p`. Unless `groups_at_once` is 0, it leaves registers for that many.
  Entry add(std::string_view name, const std::string& fields, const std::string& body,
            Scope scope = Scope::graph, int groups_at_once = 0);

  const std::vector<Function>& functions() const { return functions_; }
  /// By scope. The last is left out if it has no kernel.
  std::vector<Source> sources() const;

 private:
  Target target_;
  std::vector<Function> functions_;
  std::map<std::string, Entry> known_;
  std::array<std::string, 2> texts_;
};

/// `pattern`, with each `$name` replaced.
std::string fill(std::string_view pattern,
                 std::initializer_list<std::pair<std::string_view, std::string>> values);

}  // namespace pippin::gpu
