// Pippin as a ggml back end: the tables of functions that ggml calls. No exception gets past them.

#include <ggml-backend-impl.h>
#include <ggml-impl.h>
#include <unistd.h>

#include "buffers.h"
#include "runner.h"

namespace pippin::ggml {
namespace {

const char* name_of(auto*) { return "Pippin"; }
const char* description_of(ggml_backend_dev_t) { return "Pippin, on the CPU"; }
/// llama.cpp gives whole layers, with their KV cache and their attention, only to a GPU.
enum ggml_backend_dev_type type_of(ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; }

Runner& runner_of(ggml_backend_t backend) { return *static_cast<Runner*>(backend->context); }

ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
  try {
    runner_of(backend).run(*graph);
    return GGML_STATUS_SUCCESS;
  } catch (const std::exception& error) {
    GGML_LOG_ERROR("Pippin: %s\n", error.what());
    return GGML_STATUS_FAILED;
  }
}

void free_backend(ggml_backend_t backend) {
  delete &runner_of(backend);
  delete backend;
}

ggml_backend_t make_backend(ggml_backend_dev_t device, const char*) {
  static ggml_guid guid = {0x9c, 0x41, 0x07, 0xe3, 0x5a, 0xd2, 0x4f, 0x68,
                           0xb1, 0x3e, 0x70, 0x69, 0x70, 0x70, 0x69, 0x6e};
  return new ggml_backend{&guid,
                          {.get_name = name_of, .free = free_backend, .graph_compute = compute},
                          device,
                          new Runner};
}

/// ggml's CPU, too, calls all of the host's memory free.
void get_memory(ggml_backend_dev_t, size_t* free, size_t* total) {
  *free = *total = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

void get_properties(ggml_backend_dev_t device, ggml_backend_dev_props* properties) {
  *properties = {.name = name_of(device),
                 .description = description_of(device),
                 .type = type_of(device),
                 .caps = {.buffer_from_host_ptr = true, .mmap_support = true}};
  get_memory(device, &properties->memory_free, &properties->memory_total);
}

bool supports(ggml_backend_dev_t, const ggml_tensor* node) {
  try {
    return is_supported(*node);
  } catch (const std::exception&) {
    return false;  // It has a type that is newer than Pippin.
  }
}

ggml_backend_buffer_type_t buffer_type_of(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type = make_buffer_type(device);
  return &type;
}

ggml_backend_buffer_t borrow(ggml_backend_dev_t device, void* bytes, size_t size, size_t) {
  return borrow_buffer(buffer_type_of(device), bytes, size);
}

ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t) {
  static ggml_backend_device device{{.get_name = name_of,
                                     .get_description = description_of,
                                     .get_memory = get_memory,
                                     .get_type = type_of,
                                     .get_props = get_properties,
                                     .init_backend = make_backend,
                                     .get_buffer_type = buffer_type_of,
                                     .buffer_from_host_ptr = borrow,
                                     .supports_op = supports,
                                     .supports_buft =
                                         [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
                                           return ggml_backend_buft_is_host(type);
                                         }},
                                    registry};
  return &device;
}

void* get_function(ggml_backend_reg_t, const char* name) {
  const ggml_backend_set_n_threads_t set_threads = [](ggml_backend_t backend, int threads) {
    runner_of(backend).set_threads(threads);
  };
  const bool is_it = std::string_view(name) == "ggml_backend_set_n_threads";
  return is_it ? reinterpret_cast<void*>(set_threads) : nullptr;
}

/// ggml's structs and numbers change while its API version stays the same. A tree without git has
/// no commit to tell, so the place of a late op is compared too.
bool fits_the_host() {
  const std::string host = text("{} ({})", ggml_version(), ggml_commit());
  if (host == PIPPIN_GGML_REVISION && std::string_view(ggml_op_name(GGML_OP_UNARY)) == "UNARY")
    return true;
  GGML_LOG_ERROR(
      "Pippin's back end was built for another ggml, %s, than this one, %s. Build it again.\n",
      PIPPIN_GGML_REVISION, host.c_str());
  return false;
}

}  // namespace
}  // namespace pippin::ggml

extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  using namespace pippin::ggml;
  static ggml_backend_reg registry{
      GGML_BACKEND_API_VERSION,
      {.get_name = name_of,
       .get_device_count = [](ggml_backend_reg_t) -> size_t { return 1; },
       .get_device = get_device,
       .get_proc_address = get_function}};
  return fits_the_host() ? &registry : nullptr;
}
