#pragma once

// The parts of `pippin._core`, a file each.

#include <nanobind/nanobind.h>

#include <vector>

#include "pippin/signature.h"

namespace pippin::python {

/// `Model`, `load_file` and `load_onnx`.
void bind_model(nanobind::module_& module);
/// `special_ports`.
void bind_ports(nanobind::module_& module);
/// `plan` and `device_kinds`.
void bind_plan(nanobind::module_& module);
/// `Traced`, and the array functions as the submodule `ops`.
void bind_traced(nanobind::module_& module);
/// `TraceCache`, and `flatten` and `unflatten` for nests.
void bind_function(nanobind::module_& module);
/// What training adds to `ops`, and the checkpoints and `TrainableModel`.
void bind_training(nanobind::module_& module);
/// `lift_sparse`.
void bind_sparse(nanobind::module_& module);

/// For each, the fields of a `pippin.TensorSpec`.
nanobind::list describe(const std::vector<TensorSpec>& specs);

}  // namespace pippin::python
