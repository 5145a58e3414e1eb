#pragma once

#include <cstdlib>
#include <string>

namespace pippin::test {

/// Sets an environment variable for a while. Pippin takes an empty one as unset.
class Setting {
 public:
  Setting(const char* name, const char* value)
      : name_(name), before_(std::getenv(name) ? std::getenv(name) : "") {
    setenv(name, value, 1);
  }
  ~Setting() { setenv(name_, before_.c_str(), 1); }

 private:
  const char* name_;
  std::string before_;
};

}  // namespace pippin::test
