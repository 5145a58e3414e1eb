#pragma once

// What the functions of <pippin/pippin.h> share.

#include <list>

#include "base/error.h"
#include "pippin/model.h"
#include "pippin/pippin.h"

namespace pippin::c {

/// Keeps the exception that is being handled as this thread's latest failure. Returns `status`,
/// unless the exception has one of its own.
pippin_status note_failure(pippin_status status) noexcept;

/// Calls `accept`, which checks the arguments, and then `work`. No exception leaves it.
pippin_status call(const auto& accept, const auto& work) noexcept {
  pippin_status status = PIPPIN_INVALID_ARGUMENT;
  try {
    accept();
    status = PIPPIN_FAILED;
    work();
    return PIPPIN_OK;
  } catch (...) {
    return note_failure(status);
  }
}

/// For a function in which only the arguments can be at fault.
pippin_status call(const auto& body) noexcept {
  return call(body, [] {});
}

template <class T>
T* required(T* pointer, std::string_view name) {
  check(pointer != nullptr, "{} is a null pointer", name);
  return pointer;
}

constexpr pippin_dtype code_of(DType dtype) { return static_cast<pippin_dtype>(dtype) + 1; }

/// A model's inputs, outputs or states, as C sees them. It points into the `TensorSpec`s.
class Specs {
 public:
  explicit Specs(const std::vector<TensorSpec>& specs);
  Specs(const Specs&) = delete;
  Specs& operator=(const Specs&) = delete;

  const pippin_spec* find(size_t index) const {
    return index < specs_.size() ? &specs_[index] : nullptr;
  }

 private:
  std::vector<pippin_spec> specs_;
  std::list<std::vector<int64_t>> shapes_;
  std::list<std::vector<const char*>> axis_names_;
};

}  // namespace pippin::c

struct pippin_model {
  pippin::Model model;
  pippin::c::Specs inputs{model.inputs()};
  pippin::c::Specs outputs{model.outputs()};
  pippin::c::Specs states{model.states()};
};
