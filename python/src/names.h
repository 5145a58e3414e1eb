#pragma once

// Names come from files and need not be UTF-8. As with Python's file names, a stray byte becomes a
// surrogate and is restored on the way back.

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "base/error.h"

namespace pippin::python {

namespace nb = nanobind;

inline nb::str to_str(std::string_view bytes, const char* on_error = "surrogateescape") {
  PyObject* result = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), on_error);
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

inline std::string from_str(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) fail("a name must be a str, not {}", nb::repr(name).c_str());
  PyObject* encoded = PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace pippin::python
