// `pippin._core`, on which the Python package is built. Its types are in `_core.pyi`.

#include <nanobind/stl/string_view.h>

#include <exception>

#include "arrays.h"
#include "bindings.h"
#include "pippin/cancel.h"
#include "pippin/model.h"

namespace pippin::python {
namespace {

/// Raises a C++ exception of this kind as `error_type`. nanobind has already dealt with Python's
/// own.
template <class Kind>
void translate(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Kind& error) {
    // Formatting replaces any bytes of a path that aren't UTF-8.
    PyErr_Format(static_cast<PyObject*>(error_type), "%s", error.what());
  }
}

/// One that is bound later is tried first.
template <class Kind>
PyObject* bind_error(nb::module_& module, const std::string& name, const char* doc,
                     PyObject* base) {
  PyObject* error_type = PyErr_NewExceptionWithDoc(("pippin." + name).c_str(), doc, base, nullptr);
  if (error_type == nullptr) throw nb::python_error();
  module.attr(name.c_str()) = nb::handle(error_type);
  nb::register_exception_translator(translate<Kind>, error_type);
  return error_type;
}

void bind(nb::module_& module) {
  // Compiled functions live in globals, which Python need not free before it exits.
  nb::set_leak_warnings(false);
  import_numpy();
  PyObject* error = bind_error<std::exception>(
      module, "Error", "Every failure that Pippin reports.", PyExc_RuntimeError);
  bind_error<Cancelled>(module, "Cancelled", "A run was cancelled, or ran out of time.", error);
  bind_model(module);
  bind_ports(module);
  bind_plan(module);
  bind_traced(module);
  bind_function(module);
  bind_training(module);
  bind_sparse(module);
  module.def("isa", isa);
  module.def("version", version);
}

}  // namespace
}  // namespace pippin::python

NB_MODULE(_core, module) { pippin::python::bind(module); }
