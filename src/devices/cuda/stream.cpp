#include "devices/cuda/stream.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/log.h"

namespace pippin::cuda {
namespace {

/// Pinned memory is slow to get and can't be swapped, so larger transfers reuse this much.
constexpr int64_t kPinnedBytes = 8 << 20;
/// One piece of an upload travels while the next is being copied.
constexpr int64_t kPieceBytes = 1 << 20;

constexpr CUstream kLegacyStream = nullptr;

class RecordedGraph final : public gpu::Recording {
 public:
  RecordedGraph(const DriverApi& api, Stream& stream, std::shared_ptr<CUgraphExec_st> graph)
      : api_(api), stream_(stream), graph_(std::move(graph)) {}

  void replay() override {
    stream_.submit([&](CUstream stream) { api_.cuGraphLaunch(graph_.get(), stream); });
  }

 private:
  const DriverApi& api_;
  Stream& stream_;
  std::shared_ptr<CUgraphExec_st> graph_;
};

Owned<CUgraph> capture(const DriverApi& api, CUstream stream, const std::function<void()>& issue) {
  api.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CUgraph graph = nullptr;
  try {
    issue();
  } catch (...) {
    api.cuStreamEndCapture.unchecked(stream, &graph);
    if (graph) api.cuGraphDestroy.unchecked(graph);
    throw;
  }
  api.cuStreamEndCapture(stream, &graph);
  return {graph, api.cuGraphDestroy.unchecked};
}

}  // namespace

Stream::Stream(std::shared_ptr<const PrimaryContext> context, bool overlaps)
    : context_(std::move(context)), api_(context_->api()), overlaps_(overlaps) {
  const PrimaryContext::Scope scope(*context_);
  // While a blocking stream is captured, no thread of the process may use the legacy stream.
  stream_ =
      context_->hold(make(api_.cuStreamCreate, api_.cuStreamDestroy_v2, CU_STREAM_NON_BLOCKING));
  inputs_ready_ =
      context_->hold(make(api_.cuEventCreate, api_.cuEventDestroy_v2, CU_EVENT_DISABLE_TIMING));
}

Stream::~Stream() {
  const PrimaryContext::Scope scope(*context_);
  if (is_started_) api_.cuStreamSynchronize.unchecked(stream_.get());
}

void Stream::start() {
  api_.cuEventRecord(inputs_ready_.get(), kLegacyStream);
  api_.cuStreamWaitEvent(stream_.get(), inputs_ready_.get(), 0);
  is_started_ = true;
}

/// Returns pinned memory that no transfer is using.
std::byte* Stream::stage(int64_t bytes) {
  if (!pinned_)
    pinned_ = context_->hold(make(api_.cuMemHostAlloc, api_.cuMemFreeHost, kPinnedBytes, 0));
  if (staged_bytes_ + bytes > kPinnedBytes) drain();
  const int64_t offset = std::exchange(staged_bytes_, round_up(staged_bytes_ + bytes, 256));
  return static_cast<std::byte*>(pinned_.get()) + offset;
}

void Stream::drain() {
  const int status = api_.cuStreamSynchronize.unchecked(stream_.get());
  if (status == 0) {
    for (const auto& [from, to, bytes] : deliveries_) std::memcpy(to, from, bytes);
  }
  deliveries_.clear();
  staged_bytes_ = 0;
  if (status != 0) api_.raise("cuStreamSynchronize", status);
}

void Stream::upload(const void* from, gpu::Pointer to, int64_t bytes) {
  submit([&](CUstream stream) {
    for (int64_t done = 0; done < bytes; done += kPieceBytes) {
      const int64_t size = std::min(kPieceBytes, bytes - done);
      std::byte* piece = stage(size);
      std::memcpy(piece, static_cast<const std::byte*>(from) + done, size);
      api_.cuMemcpyHtoDAsync_v2(address_of(to) + done, piece, size, stream);
    }
  });
}

void Stream::download(gpu::Pointer from, void* to, int64_t bytes) {
  submit([&](CUstream stream) {
    for (int64_t done = 0; done < bytes; done += kPieceBytes) {
      const int64_t size = std::min(kPieceBytes, bytes - done);
      std::byte* piece = stage(size);
      api_.cuMemcpyDtoHAsync_v2(piece, address_of(from) + done, size, stream);
      deliveries_.push_back({piece, static_cast<std::byte*>(to) + done, size});
    }
  });
}

void Stream::launch(const gpu::Launch& launch) {
  void* parameters[] = {const_cast<int64_t*>(launch.words.data())};
  CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  submit([&](CUstream stream) {
    const CUlaunchConfig config{.grid = {static_cast<unsigned>(launch.groups), 1, 1},
                                .block = {static_cast<unsigned>(launch.threads), 1, 1},
                                .hStream = stream,
                                .attrs = &early,
                                .numAttrs = overlaps_ ? 1U : 0U};
    api_.cuLaunchKernelEx(&config, static_cast<CUfunction>(launch.kernel), parameters, nullptr);
  });
}

void Stream::finish() {
  if (!std::exchange(is_started_, false)) return;
  const PrimaryContext::Scope scope(*context_);
  drain();
}

std::unique_ptr<gpu::Recording> Stream::record(const std::function<void()>& issue) {
  if (is_left_out("graphs")) return nullptr;
  std::unique_ptr<gpu::Recording> recording;
  submit([&](CUstream stream) {
    try {
      const Owned<CUgraph> graph = capture(api_, stream, issue);
      auto ready = make(api_.cuGraphInstantiateWithFlags, api_.cuGraphExecDestroy, graph.get(), 0);
      recording = std::make_unique<RecordedGraph>(api_, *this, context_->hold(std::move(ready)));
    } catch (const Error& error) {
      // Another thread can spoil a capture. A fault in the work itself will show when it is issued.
      log_line("cuda", text("running without a graph: {}", error.message()));
    }
  });
  return recording;
}

}  // namespace pippin::cuda
