#include "devices/cuda/libraries.h"

#include "base/error.h"

namespace pippin::cuda {
namespace {

constexpr int kOldestDriver = 12000;

/// A driver runs the libraries of its own major version of CUDA, and of earlier ones.
SharedLibrary find_for_driver(const Folders& folders, std::string_view stem, int driver_version) {
  std::vector<std::string> files;
  for (const int major : {13, 12}) {
    if (major <= driver_version / 1000) files.push_back(text("{}.so.{}", stem, major));
  }
  return find_library(folders, files);
}

}  // namespace

void Library::raise(const char* function, int status) const {
  fail("{} failed with status {}: {}", function, status, explain(status));
}

DriverApi::DriverApi(const Folders& folders) : Library(find_library(folders, {"libcuda.so.1"})) {
  cuDriverGetVersion(&version);
  check(version >= kOldestDriver, "it is for CUDA {}.{}, but 12 or later is needed", version / 1000,
        version % 1000 / 10);
}

const char* DriverApi::explain(int status) const {
  const char* reason = nullptr;
  cuGetErrorString.unchecked(status, &reason);
  return reason ? reason : "the driver gives no reason";
}

Nvrtc::Nvrtc(const Folders& folders, int driver_version)
    : Library(find_for_driver(folders, "libnvrtc", driver_version)) {}

CublasLt::CublasLt(const Folders& folders, int driver_version)
    : Library(find_for_driver(folders, "libcublasLt", driver_version)) {}

Cudnn::Cudnn(const Folders& folders) : Library(find_library(folders, {"libcudnn.so.9"})) {}

}  // namespace pippin::cuda
