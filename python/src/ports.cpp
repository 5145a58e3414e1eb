#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "runtime/executable.h"

namespace pippin::python {
namespace {

namespace nb = nanobind;

nb::dict forms_of(const std::map<std::string, PortTraits>& ports) {
  nb::dict forms;
  for (const auto& [name, traits] : ports) {
    if (traits.small_type.empty() && !traits.is_sequence && !traits.may_be_empty) continue;
    forms[nb::str(name.data(), name.size())] =
        nb::make_tuple(traits.small_type, traits.is_sequence, traits.may_be_empty);
  }
  return forms;
}

/// The inputs and the outputs that are not the tensors that hold them.
nb::tuple special_ports(const Model& model) {
  const Executable& executable = executable_of(model);
  return nb::make_tuple(forms_of(executable.input_traits), forms_of(executable.output_traits));
}

}  // namespace

void bind_ports(nb::module_& module) { module.def("special_ports", special_ports); }

}  // namespace pippin::python
