#pragma once

// NVIDIA's four libraries, loaded. Each constructor throws an error that names what is missing.

#include <memory>
#include <string>

#include "devices/cuda/nvidia.h"
#include "devices/cuda/search.h"

namespace pippin::cuda {

class Library {
 public:
  Library(const Library&) = delete;
  virtual ~Library() = default;

  /// Throws the error that `function` reported as `status`.
  [[noreturn]] void raise(const char* function, int status) const;
  const SharedLibrary& file() const { return file_; }

 protected:
  explicit Library(SharedLibrary file) : file_(std::move(file)) {}

 private:
  virtual const char* explain(int status) const = 0;

  SharedLibrary file_;
};

/// A library's function. Calling it throws unless it returns the status 0.
template <class Signature>
class Entry {
 public:
  Entry(const Library& library, const char* name) : library_(library), name_(name) {
    library.file().load(unchecked, name);
  }

  void operator()(auto... arguments) const {
    if (const int status = unchecked(arguments...)) library_.raise(name_, status);
  }

  Signature* unchecked = nullptr;

 private:
  const Library& library_;
  const char* name_;
};

/// Owns one of a library's objects. Failing to destroy it, as at exit, is no error.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, int (*)(Handle)>;

/// Calls a function whose first parameter receives a new object.
template <class Create, class Handle>
Owned<Handle> make(const Entry<Create>& create, const Entry<int(Handle)>& destroy,
                   auto... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return {handle, destroy.unchecked};
}

#define PIPPIN_DECLARE_ENTRY(name, Signature) const Entry<Signature> name{*this, #name};

class DriverApi final : public Library {
 public:
  /// Leaves `cuInit` to the caller.
  explicit DriverApi(const Folders& folders);

  PIPPIN_CUDA_FUNCTIONS(PIPPIN_DECLARE_ENTRY)

  int version = 0;  ///< The latest CUDA that it runs, such as 12040 for 12.4.

 private:
  const char* explain(int status) const override;
};

class Nvrtc final : public Library {
 public:
  Nvrtc(const Folders& folders, int driver_version);

  PIPPIN_NVRTC_FUNCTIONS(PIPPIN_DECLARE_ENTRY)

 private:
  const char* explain(int status) const override { return nvrtcGetErrorString.unchecked(status); }
};

class CublasLt final : public Library {
 public:
  CublasLt(const Folders& folders, int driver_version);

  PIPPIN_CUBLAS_FUNCTIONS(PIPPIN_DECLARE_ENTRY)

 private:
  const char* explain(int status) const override {
    return cublasLtGetStatusString.unchecked(status);
  }
};

class Cudnn final : public Library {
 public:
  explicit Cudnn(const Folders& folders);

  PIPPIN_CUDNN_FUNCTIONS(PIPPIN_DECLARE_ENTRY)

 private:
  const char* explain(int status) const override { return cudnnGetErrorString.unchecked(status); }
};

#undef PIPPIN_DECLARE_ENTRY

}  // namespace pippin::cuda
