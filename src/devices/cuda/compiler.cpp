#include "devices/cuda/compiler.h"

#include <algorithm>

#include "base/error.h"

namespace pippin::cuda {
namespace {

std::string version_of(const Nvrtc& nvrtc) {
  int major = 0;
  int minor = 0;
  nvrtc.nvrtcVersion(&major, &minor);
  return text("NVRTC {}.{}", major, minor);
}

std::string read(nvrtcProgram program, const Entry<int(nvrtcProgram, size_t*)>& get_size,
                 const Entry<int(nvrtcProgram, char*)>& get) {
  size_t size = 0;
  get_size(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

}  // namespace

Compiler::Compiler(std::shared_ptr<const Nvrtc> nvrtc, int architecture,
                   const std::vector<std::string>& options)
    : nvrtc_(std::move(nvrtc)) {
  int count = 0;
  nvrtc_->nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);  // In ascending order.
  nvrtc_->nvrtcGetSupportedArchs(known.data());
  const auto newer = std::ranges::upper_bound(known, architecture);
  check(newer != known.begin(), "{} cannot compile for a GPU as old as sm_{}", version_of(*nvrtc_),
        architecture);
  gives_ptx_ = newer[-1] != architecture;
  options_ = {text("--gpu-architecture={}_{}", gives_ptx_ ? "compute" : "sm", newer[-1]),
              "--std=c++17", "--fmad=false", "--device-as-default-execution-space"};
  options_.insert(options_.end(), options.begin(), options.end());
}

std::string Compiler::description() const {
  return text("{} {}", version_of(*nvrtc_), joined(options_, " "));
}

std::string Compiler::build(const gpu::Source& source) const {
  const Nvrtc& nvrtc = *nvrtc_;
  nvrtcProgram program = nullptr;
  nvrtc.nvrtcCreateProgram(&program, source.text.c_str(), source.name.c_str(), 0, nullptr, nullptr);
  const Owned<nvrtcProgram*> owner(&program, nvrtc.nvrtcDestroyProgram.unchecked);

  std::vector<const char*> options;
  for (const std::string& option : options_) options.push_back(option.c_str());
  try {
    nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  } catch (const Error& error) {
    const std::string log = read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
    fail("the CUDA kernel {} does not build: {}\n{}", source.name, error.message(), log.c_str());
  }
  return gives_ptx_ ? read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
                    : read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
}

}  // namespace pippin::cuda
