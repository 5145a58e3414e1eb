#pragma once

// The parts of `pippin._core`, a file each.

#include <nanobind/nanobind.h>

namespace pippin::python {

/// `Model`, `load_file` and `load_onnx`.
void bind_model(nanobind::module_& module);

}  // namespace pippin::python
