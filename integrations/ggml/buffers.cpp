#include "buffers.h"

#include <ggml-backend-impl.h>

#include "base/memory.h"
#include "devices/cpu/kernel_set.h"

namespace pippin::ggml {
namespace {

bool multiplies_integers() {
  const char* precision = std::getenv("PIPPIN_PRECISION");
  return cpu::best_kernels().blocks() && !(precision && std::string_view(precision) == "f32");
}

class Buffer {
 public:
  explicit Buffer(std::shared_ptr<std::byte> bytes) : bytes_(std::move(bytes)) {}

  static Buffer& of(ggml_backend_buffer_t buffer) { return *static_cast<Buffer*>(buffer->context); }

  std::byte* data() const { return bytes_.get(); }

  std::shared_ptr<Weights> weights() {
    const std::lock_guard lock(mutex_);
    if (!weights_) weights_ = std::make_shared<Weights>(multiplies_integers());
    return weights_;
  }

  /// Returns `address`.
  void* to_write(void* address) {
    const std::lock_guard lock(mutex_);
    weights_.reset();
    return address;
  }

 private:
  std::shared_ptr<std::byte> bytes_;
  std::mutex mutex_;
  std::shared_ptr<Weights> weights_;
};

void* place_in(const ggml_tensor* tensor, size_t offset) {
  return static_cast<std::byte*>(tensor->data) + offset;
}

constexpr ggml_backend_buffer_i kBuffer = {
    .free_buffer = [](ggml_backend_buffer_t buffer) { delete &Buffer::of(buffer); },
    .get_base = [](ggml_backend_buffer_t buffer) -> void* { return Buffer::of(buffer).data(); },
    .memset_tensor =
        [](ggml_backend_buffer_t buffer, ggml_tensor* tensor, uint8_t byte, size_t offset,
           size_t size) {
          std::memset(Buffer::of(buffer).to_write(place_in(tensor, offset)), byte, size);
        },
    .set_tensor =
        [](ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data, size_t offset,
           size_t size) {
          std::memcpy(Buffer::of(buffer).to_write(place_in(tensor, offset)), data, size);
        },
    .get_tensor = [](ggml_backend_buffer_t, const ggml_tensor* tensor, void* data, size_t offset,
                     size_t size) { std::memcpy(data, place_in(tensor, offset), size); },
    .clear =
        [](ggml_backend_buffer_t buffer, uint8_t byte) {
          Buffer& own = Buffer::of(buffer);
          std::memset(own.to_write(own.data()), byte, buffer->size);
        },
};

bool is_own(ggml_backend_buffer_t buffer) { return buffer->iface.get_base == kBuffer.get_base; }

bool holds_weights(ggml_backend_buffer_t buffer) {
  return buffer && buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

ggml_backend_buffer_t make_buffer(ggml_backend_buffer_type_t type, size_t size) {
  try {
    auto* buffer = new Buffer(allocate(static_cast<int64_t>(size)));
    return ggml_backend_buffer_init(type, kBuffer, buffer, size);
  } catch (const std::exception&) {
    return nullptr;  // ggml says how much it asked for.
  }
}

}  // namespace

ggml_backend_buffer_type make_buffer_type(ggml_backend_dev_t device) {
  return {{.get_name = [](ggml_backend_buffer_type_t) { return "Pippin"; },
           .alloc_buffer = make_buffer,
           .get_alignment = [](ggml_backend_buffer_type_t) -> size_t { return kCacheLine; },
           .is_host = [](ggml_backend_buffer_type_t) { return true; }},
          device};
}

ggml_backend_buffer_t borrow_buffer(ggml_backend_buffer_type_t type, void* bytes, size_t size) {
  auto* buffer = new Buffer({std::shared_ptr<void>(), static_cast<std::byte*>(bytes)});
  return ggml_backend_buffer_init(type, kBuffer, buffer, size);
}

std::shared_ptr<Weights> weights_of(const ggml_tensor& tensor) {
  const ggml_backend_buffer_t buffer = tensor.buffer;
  const bool is_fixed = tensor.op == GGML_OP_NONE && (tensor.flags & GGML_TENSOR_FLAG_PARAM) == 0;
  if (!holds_weights(buffer) || !is_own(buffer) || !is_fixed) return nullptr;
  return Buffer::of(buffer).weights();
}

void expire_weights(const ggml_tensor& tensor) { Buffer::of(tensor.buffer).to_write(tensor.data); }

bool is_foreign_weights(const ggml_tensor& tensor) {
  const ggml_backend_buffer_t buffer = tensor.view_src ? tensor.view_src->buffer : tensor.buffer;
  return holds_weights(buffer) && !is_own(buffer);
}

}  // namespace pippin::ggml
