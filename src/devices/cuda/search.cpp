#include "devices/cuda/search.h"

#include <cstdlib>
#include <sstream>

#include "base/error.h"

namespace pippin::cuda {
namespace {

namespace fs = std::filesystem;

void add_packages(Folders& folders, const fs::path& site_packages) {
  // CUDA 13's packages share a folder, and CUDA 12's have one each.
  for (const char* package : {"cu13", "cuda_nvrtc", "cublas", "cudnn"}) {
    const fs::path folder = site_packages / "nvidia" / package / "lib";
    if (std::error_code ignored; fs::is_directory(folder, ignored)) folders.push_back(folder);
  }
}

}  // namespace

Folders packages_in(const fs::path& prefix) {
  Folders folders;
  std::error_code error;
  for (fs::directory_iterator at(prefix / "lib", error), end; !error && at != end;
       at.increment(error)) {
    if (at->path().filename().native().starts_with("python3"))
      add_packages(folders, at->path() / "site-packages");
  }
  return folders;
}

Folders default_folders() {
  Folders folders;
  const char* setting = std::getenv("PIPPIN_CUDA_PATH");
  std::istringstream list(setting ? setting : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  // The packages come before the system, since a process can hold only one library of each name,
  // and PyTorch will ask for theirs. We are site-packages/pippin/_core.so, or prefix/bin/pippin.
  if (const fs::path root = own_binary().parent_path().parent_path(); !root.empty()) {
    add_packages(folders, root);
    for (const fs::path& folder : packages_in(root)) folders.push_back(folder);
  }
  folders.insert(folders.end(), {fs::path(), "/usr/local/cuda/lib64"});
  return folders;
}

SharedLibrary find_library(const Folders& folders, const std::vector<std::string>& files) {
  std::vector<std::string> names;
  for (const fs::path& folder : folders) {
    for (const std::string& file : files) names.push_back(folder / file);
  }
  return SharedLibrary(names);
}

bool is_left_out(std::string_view part) {
  const char* parts = std::getenv("PIPPIN_CUDA_WITHOUT");
  return parts && text(",{},", parts).find(text(",{},", part)) != std::string::npos;
}

}  // namespace pippin::cuda
