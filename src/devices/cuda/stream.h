#pragma once

#include <memory>
#include <vector>

#include "devices/cuda/context.h"

namespace pippin::cuda {

/// A queue whose work starts after all that the legacy default stream was given before it. That is
/// where callers, and DLPack producers on our request, order the work that fills our inputs.
class Stream final : public gpu::Queue {
 public:
  /// If it `overlaps`, a kernel starts before the last has ended, and does its own waiting.
  Stream(std::shared_ptr<const PrimaryContext> context, bool overlaps);
  ~Stream() override;

  void upload(const void* from, gpu::Pointer to, int64_t bytes) override;
  void download(gpu::Pointer from, void* to, int64_t bytes) override;
  void launch(const gpu::Launch& launch) override;
  void finish() override;
  std::unique_ptr<gpu::Recording> record(const std::function<void()>& issue) override;

  /// Calls `body` with the stream, to add work to it.
  void submit(const auto& body) {
    const PrimaryContext::Scope scope(*context_);
    if (!is_started_) start();
    body(stream_.get());
  }

  /// A cuDNN handle serves one thread and one stream at a time, so each stream keeps its own.
  std::shared_ptr<cudnnContext>& cudnn_handle() { return cudnn_handle_; }

 private:
  /// The second half of a download, from pinned memory to the caller's.
  struct Delivery {
    const std::byte* from;
    std::byte* to;
    int64_t bytes;
  };

  void start();
  std::byte* stage(int64_t bytes);
  void drain();

  std::shared_ptr<const PrimaryContext> context_;
  const DriverApi& api_;
  bool overlaps_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> inputs_ready_;
  std::shared_ptr<cudnnContext> cudnn_handle_;
  bool is_started_ = false;  ///< Whether work was added since `finish`.

  std::shared_ptr<void> pinned_;
  int64_t staged_bytes_ = 0;
  std::vector<Delivery> deliveries_;
};

}  // namespace pippin::cuda
