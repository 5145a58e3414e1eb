// `pippin._core`, on which the Python package is built. Its types are in `_core.pyi`.

#include <nanobind/stl/string_view.h>

#include <exception>

#include "arrays.h"
#include "bindings.h"
#include "pippin/model.h"

namespace pippin::python {
namespace {

/// Raises every C++ exception as `error_type`. nanobind has already dealt with Python's own.
void translate(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    // Formatting replaces any bytes of a path that aren't UTF-8.
    PyErr_Format(static_cast<PyObject*>(error_type), "%s", error.what());
  }
}

void bind_error(nb::module_& module) {
  PyObject* error_type = PyErr_NewExceptionWithDoc(
      "pippin.Error", "Every failure that Pippin reports.", PyExc_RuntimeError, nullptr);
  if (error_type == nullptr) throw nb::python_error();
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(translate, error_type);
}

void bind(nb::module_& module) {
  // Compiled functions live in globals, which Python need not free before it exits.
  nb::set_leak_warnings(false);
  import_numpy();
  bind_error(module);
  bind_model(module);
  bind_plan(module);
  bind_traced(module);
  bind_function(module);
  module.def("isa", isa);
  module.def("version", version);
}

}  // namespace
}  // namespace pippin::python

NB_MODULE(_core, module) { pippin::python::bind(module); }
