// libcuda, less modules and kernels.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mock.h"

struct CUctx_st {
  int references = 0;
};
struct CUgraph_st {
  std::vector<mock::Work> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUevent_st {
  CUstream recorded_on = nullptr;
};
struct CUstream_st {
  std::deque<mock::Work> pending;
  std::optional<CUgraph_st> capture;
  bool is_spoiled = false;
};

namespace mock {
namespace {

constexpr int kInvalidValue = 1;
constexpr int kCaptureInvalidated = 901;

struct Block {
  size_t bytes;
  int device;  ///< -1 for pinned memory.
};

struct Failure {
  int status;
  int skipped;
};

const std::map<std::string, int64_t> kDefaults = {
    {"driver version", 13000}, {"device count", 2}, {"compute major", 9}, {"memory", 1 << 30},
    {"kernel ms", 0},          {"cudnn ms", 0},     {"cublas ms", 0},     {"idle", 0}};

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, int64_t> settings = kDefaults;
  std::map<std::string, int64_t> counts;
  std::map<std::string, Failure> failures;
  int64_t live_objects = 0;
  CUctx_st contexts[2];
  std::map<std::byte*, Block, std::greater<>> blocks;
  CUstream_st legacy;
  std::set<CUstream> streams;
};

// Never destroyed, since a process may free its memory at exit.
State& state = *new State;
// No destructor: static devices push a context at exit, after the thread's own objects have gone.
thread_local std::array<CUcontext, 16> pushed;
thread_local size_t depth;

CUcontext current() { return depth == 0 ? nullptr : pushed[depth - 1]; }

int current_device() { return static_cast<int>(current() - state.contexts); }
CUstream or_legacy(CUstream stream) { return stream ? stream : &state.legacy; }

const Block* block_at(const void* address, size_t bytes) {
  const auto* start = static_cast<const std::byte*>(address);
  const auto found = state.blocks.lower_bound(start);
  const bool fits =
      found != state.blocks.end() && start + bytes <= found->first + found->second.bytes;
  return fits ? &found->second : nullptr;
}

void protect(int access) {
  for (const auto& [start, block] : state.blocks) {
    if (block.device >= 0) mprotect(start, block.bytes, access);
  }
}

void run_pending(CUstream stream) {
  while (!stream->pending.empty()) {
    const Work work = std::move(stream->pending.front());
    stream->pending.pop_front();
    work();
  }
}

void run(CUstream stream) {
  protect(PROT_READ | PROT_WRITE);
  run_pending(stream);
  protect(PROT_NONE);
}

void* map_block(size_t bytes, int device) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memset(start, 0xff, bytes);  // NaNs.
  if (device >= 0) mprotect(start, bytes, PROT_NONE);
  state.blocks[static_cast<std::byte*>(start)] = {bytes, device};
  ++state.live_objects;
  return start;
}

/// Like the real one, it first waits for the device.
int free_block(void* start) {
  const auto found = state.blocks.find(static_cast<std::byte*>(start));
  if (found == state.blocks.end()) return misuse("freeing what was not allocated");
  run(&state.legacy);
  for (const CUstream stream : state.streams) run(stream);
  munmap(start, found->second.bytes);
  state.blocks.erase(found);
  --state.live_objects;
  return 0;
}

int copy(void* to, const void* from, const void* on_device, size_t bytes, CUstream stream) {
  if (!is_device_memory(on_device, bytes)) return misuse("a copy outside device memory");
  if (!block_at(to, bytes) || !block_at(from, bytes)) ++state.counts["pageable copies"];
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

}  // namespace

Call::Call(const char* function, bool needs_context) : lock(state.mutex) {
  ++state.counts[function];
  const auto failure = state.failures.find(function);
  if (failure != state.failures.end() && failure->second.skipped-- == 0) {
    status = failure->second.status;
  } else if (needs_context && (!current() || current()->references == 0)) {
    status = misuse((std::string(function) + " without a context").c_str());
  }
}

int misuse(const char* what) {
  std::fprintf(stderr, "mock CUDA: %s\n", what);
  ++state.counts["misuses"];
  return kInvalidValue;
}

int enqueue(CUstream stream, Work work) {
  if (state.settings["idle"] != 0) return 0;
  stream = or_legacy(stream);
  stream->capture ? stream->capture->work.push_back(std::move(work))
                  : stream->pending.push_back(std::move(work));
  return 0;
}

void delay(CUstream stream, const char* setting) {
  enqueue(stream, [ms = state.settings.at(setting)] { usleep(1000 * ms); });
}

int64_t setting(const char* name) { return state.settings.at(name); }

bool is_device_memory(const void* address, size_t bytes) {
  const Block* block = block_at(address, bytes);
  return block && block->device == current_device();
}

int64_t& live_objects() { return state.live_objects; }

}  // namespace mock

using namespace mock;

void mock_fail(const char* function, int status, int skipped) {
  state.failures[function] = {status, skipped};
}
void mock_set(const char* setting, int64_t value) { state.settings.at(setting) = value; }
int64_t mock_count(const char* what) {
  return std::string(what) == "live objects" ? state.live_objects : state.counts[what];
}
void mock_reset() {
  state.settings = kDefaults;
  state.counts.clear();
  state.failures.clear();
}

int cuInit(unsigned) { return Call(__func__, false).status; }

int cuDriverGetVersion(int* version) {
  *version = static_cast<int>(state.settings["driver version"]);
  return 0;
}

int cuGetErrorString(int, const char** reason) {
  *reason = "the mock says no";
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = static_cast<int>(state.settings["device count"]);
  return 0;
}

int cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Mock GPU");
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, CUdevice) {
  const std::map<int, int64_t> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, state.settings["compute major"]},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0}};
  *value = static_cast<int>(values.at(attribute));
  return 0;
}

int cuDeviceTotalMem_v2(size_t* bytes, CUdevice) {
  *bytes = state.settings["memory"];
  return 0;
}

int cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  MOCK_CALL(false);
  *context = &state.contexts[device];
  ++state.contexts[device].references;
  ++state.live_objects;
  return 0;
}

int cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  MOCK_CALL(false);
  --state.contexts[device].references;
  --state.live_objects;
  return 0;
}

int cuCtxPushCurrent_v2(CUcontext context) {
  MOCK_CALL(false);
  pushed.at(depth++) = context;
  return 0;
}

int cuCtxPopCurrent_v2(CUcontext* context) {
  MOCK_CALL(true);
  *context = pushed.at(--depth);
  return 0;
}

int cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  MOCK_CALL(true);
  if (bytes == 0) return misuse("allocating nothing");
  size_t used = 0;
  for (const auto& [start, block] : state.blocks) used += block.device >= 0 ? block.bytes : 0;
  if (used + bytes > static_cast<size_t>(state.settings["memory"])) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(map_block(bytes, current_device()));
  return 0;
}

int cuMemFree_v2(CUdeviceptr address) {
  MOCK_CALL(true);
  return free_block(reinterpret_cast<void*>(address));
}

int cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  MOCK_CALL(true);
  *address = map_block(bytes, -1);
  return 0;
}

int cuMemFreeHost(void* address) {
  MOCK_CALL(true);
  return free_block(address);
}

int cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  MOCK_CALL(true);
  return copy(reinterpret_cast<void*>(to), from, reinterpret_cast<void*>(to), bytes, stream);
}

int cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  MOCK_CALL(true);
  return copy(to, reinterpret_cast<void*>(from), reinterpret_cast<void*>(from), bytes, stream);
}

int cuPointerGetAttribute(void* value, int attribute, CUdeviceptr address) {
  MOCK_CALL(true);
  const Block* block = block_at(reinterpret_cast<void*>(address), 1);
  if (!block || attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return kInvalidValue;
  *static_cast<int*>(value) = block->device;
  return 0;
}

int cuStreamCreate(CUstream* stream, unsigned) {
  MOCK_CALL(true);
  create(stream);
  state.streams.insert(*stream);
  return 0;
}

int cuStreamDestroy_v2(CUstream stream) {
  MOCK_CALL(true);
  if (stream->capture) misuse("destroying a stream that is being captured");
  run(stream);
  state.streams.erase(stream);
  return destroy(stream);
}

int cuStreamSynchronize(CUstream stream) {
  const Call call(__func__, true);
  stream = or_legacy(stream);
  if (stream->capture) {
    stream->is_spoiled = true;
    return misuse("waiting for a stream that is being captured");
  }
  call.status == 0 ? run(stream) : stream->pending.clear();
  return call.status;
}

int cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  MOCK_CALL(true);
  if (stream->capture) return misuse("a capture that waits for work outside it");
  const CUstream earlier = event->recorded_on;
  return earlier ? enqueue(stream, [earlier] { run_pending(earlier); }) : 0;
}

int cuStreamBeginCapture_v2(CUstream stream, int) {
  MOCK_CALL(true);
  if (!stream || stream->capture) return misuse("capturing a stream that can't be");
  stream->capture.emplace();
  return 0;
}

int cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Call call(__func__, true);
  if (!stream->capture) return misuse("ending no capture");
  CUgraph_st captured = *std::exchange(stream->capture, std::nullopt);
  *graph = nullptr;
  if (std::exchange(stream->is_spoiled, false) || call.status != 0) return kCaptureInvalidated;
  return create(graph, std::move(captured));
}

int cuEventCreate(CUevent* event, unsigned) {
  MOCK_CALL(true);
  return create(event);
}

int cuEventDestroy_v2(CUevent event) {
  MOCK_CALL(true);
  return destroy(event);
}

int cuEventRecord(CUevent event, CUstream stream) {
  MOCK_CALL(true);
  event->recorded_on = or_legacy(stream);
  return 0;
}

int cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  MOCK_CALL(true);
  return create(ready, CUgraphExec_st{*graph});
}

int cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  MOCK_CALL(true);
  for (const Work& work : graph->work) enqueue(stream, work);
  return 0;
}

int cuGraphDestroy(CUgraph graph) {
  MOCK_CALL(true);
  return destroy(graph);
}

int cuGraphExecDestroy(CUgraphExec graph) {
  MOCK_CALL(true);
  return destroy(graph);
}
