// NVRTC, modules and launches. The host's compiler builds the source, with `emulation.h` standing
// in for CUDA's built-ins, and a "cubin" is that shared library after its length.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "emulated_kernel.h"
#include "mock.h"

struct _nvrtcProgram {
  std::string source;
  std::string log;
  std::string image;
  bool is_virtual = false;
};
struct CUmod_st {
  void* library;
};
struct CUfunc_st : EmulatedKernel {};

namespace {

namespace fs = std::filesystem;

constexpr int kArchitectures[] = {75, 80, 90};

struct ScratchFolder {
  ScratchFolder() {
    std::string pattern = fs::temp_directory_path() / "pippin-mock-XXXXXX";
    path = mkdtemp(pattern.data());
  }
  ~ScratchFolder() { fs::remove_all(path); }

  fs::path path;
};

std::string content_of(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// A line for each kernel, which exports it as an `EmulatedKernel`.
std::string exports_of(const std::string& source) {
  std::string lines;
  const std::string opening = "\nKERNEL(";
  for (size_t at = 0; (at = source.find(opening, at)) != source.npos;) {
    at += opening.size();
    lines += "\nEMULATE(" + source.substr(at, source.find(',', at) - at) + ")";
  }
  return lines;
}

int give(const std::string& bytes, char* to) {
  std::ranges::copy(bytes, to);
  return 0;
}

}  // namespace

int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 99;
  return 0;
}

const char* nvrtcGetErrorString(int) { return "the mock says no"; }

int nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return 0;
}

int nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return 0;
}

int nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                       const char* const*, const char* const*) {
  MOCK_CALL(false);
  return mock::create(program, {source});
}

int nvrtcDestroyProgram(nvrtcProgram* program) {
  MOCK_CALL(false);
  return mock::destroy(*program);
}

int nvrtcCompileProgram(nvrtcProgram program, int, const char* const* options) {
  MOCK_CALL(false);
  program->is_virtual = std::strstr(options[0], "compute_") != nullptr;
  const ScratchFolder folder;
  std::ofstream(folder.path / "kernels.cpp") << program->source << exports_of(program->source);
  const std::string command =
      "cd '" + folder.path.string() +
      "' && '" PIPPIN_HOST_COMPILER
      "' -std=c++17 -w -fPIC -shared "
      "-ffp-contract=off -fsanitize=alignment -fsanitize-undefined-trap-on-error -include "
      "'" PIPPIN_EMULATION_HEADER "' kernels.cpp -o kernels.so 2> log";
  const bool is_built = std::system(command.c_str()) == 0;
  program->log = content_of(folder.path / "log") + '\0';
  const std::string library = content_of(folder.path / "kernels.so");
  program->image = std::to_string(library.size()) + ' ' + library;
  return is_built ? 0 : 6;
}

int nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size();
  return 0;
}
int nvrtcGetProgramLog(nvrtcProgram program, char* log) { return give(program->log, log); }

int nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->is_virtual ? 0 : program->image.size();
  return 0;
}
int nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  return program->is_virtual ? 0 : give(program->image, image);
}

int nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  *size = program->image.size();
  return 0;
}
int nvrtcGetPTX(nvrtcProgram program, char* image) {
  MOCK_CALL(false);
  return give(program->image, image);
}

int cuModuleLoadData(CUmodule* module, const void* image) {
  MOCK_CALL(true);
  char* start = nullptr;
  const long size = std::strtol(static_cast<const char*>(image), &start, 10);
  if (size <= 0) return 200;
  const ScratchFolder folder;
  std::ofstream(folder.path / "kernels.so", std::ios::binary).write(start + 1, size);
  // It is never closed, since work that is pending may need it.
  void* library = dlopen((folder.path / "kernels.so").c_str(), RTLD_NOW);
  return library ? mock::create(module, {library}) : mock::misuse(dlerror());
}

int cuModuleUnload(CUmodule module) {
  MOCK_CALL(true);
  return mock::destroy(module);
}

int cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  MOCK_CALL(true);
  const std::string symbol = std::string("emulated_") + name;
  *function = static_cast<CUfunction>(dlsym(module->library, symbol.c_str()));
  return *function ? 0 : 500;
}

int cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction kernel, void** parameters, void**) {
  MOCK_CALL(true);
  const unsigned blocks = config->grid[0];
  const unsigned threads = config->block[0];
  const CUstream stream = config->hStream;
  if (blocks == 0 || blocks >= 1U << 31 || threads == 0 || threads > 1024 ||
      config->grid[1] * config->grid[2] * config->block[1] * config->block[2] != 1) {
    return mock::misuse("a launch of a size that is not allowed");
  }
  if (config->numAttrs > 0) {
    const mock::Call counted("overlapping launches", false);
    if (mock::setting("compute major") < 9)
      return mock::misuse("a launch that overlaps, before Hopper");
  }
  const auto* first = static_cast<const char*>(parameters[0]);
  const std::vector<char> parameter(first, first + kernel->parameter_bytes);
  mock::delay(stream, "kernel ms");
  return mock::enqueue(stream, [=] { run_grid(*kernel, parameter.data(), blocks, threads); });
}
