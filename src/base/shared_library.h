#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace pippin {

/// A library that is loaded at run time, so that one build runs with or without it. It is never
/// unloaded, since a driver leaves threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Loads the first of `names` that it can. Each is a path, or a file name for the system to look
  /// for. The error names the files and gives the system's reason.
  explicit SharedLibrary(const std::vector<std::string>& names);

  /// The one of `names` that was loaded.
  const std::string& name() const { return name_; }

  /// Points `function` at the library's `symbol`, and throws if there is none.
  template <class Function>
  void load(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::string name_;
  void* handle_ = nullptr;
};

/// The program or library that this code is part of. Empty if the system doesn't say.
std::filesystem::path own_binary();

}  // namespace pippin
