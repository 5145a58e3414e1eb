#include "base/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace pippin {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names) {
  std::vector<std::string> files;
  std::string refusal;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_) {
      name_ = name;
      return;
    }
    const std::string reason = dlerror();
    const bool is_absent = reason.starts_with(name) && reason.ends_with(std::strerror(ENOENT));
    if (!is_absent && refusal.empty()) refusal = reason;
    const std::string file = std::filesystem::path(name).filename();
    if (std::ranges::count(files, file) == 0) files.push_back(file);
  }
  check(refusal.empty(), "{} cannot be loaded: {}", joined(files, " or "), refusal);
  fail("{} was not found", joined(files, " or "));
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  check(address != nullptr, "{} has no function {}, so it may be too old", name_, symbol);
  return address;
}

std::filesystem::path own_binary() {
  Dl_info symbol;
  void* found = nullptr;
  if (!dladdr1(reinterpret_cast<void*>(&own_binary), &symbol, &found, RTLD_DL_LINKMAP)) return {};
  const char* name = static_cast<const link_map*>(found)->l_name;  // The program has none.
  std::error_code ignored;
  return std::filesystem::canonical(*name ? name : "/proc/self/exe", ignored);
}

}  // namespace pippin
