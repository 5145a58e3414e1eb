#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/devices.h"
#include "bindings.h"

namespace pippin::python {
namespace {

namespace nb = nanobind;

nb::tuple plan_of(const Model& model) {
  const Plan plan = [&] {
    const nb::gil_scoped_release released;
    return model.plan();
  }();
  nb::list rows;
  for (const auto& [op, name, device, supported, cost, kernel, reason] : plan.placement) {
    rows.append(nb::make_tuple(op, name, device, supported, cost, kernel, reason));
  }
  return nb::make_tuple(rows, plan.seconds, plan.notes);
}

nb::dict device_kinds() {
  Targets targets = choose_targets("auto", {}, 1, Precision::automatic);
  try {
    if (const auto gpu = targets.optional_gpu.open ? targets.optional_gpu.open() : nullptr)
      targets.devices.insert(targets.devices.begin() + 1, gpu);
  } catch (const Error&) {  // No model would get it either.
  }
  nb::dict kinds;
  for (const auto& device : targets.devices) {
    kinds[std::string(device->name()).c_str()] = std::string(name_of(device->traits().kind));
  }
  return kinds;
}

}  // namespace

void bind_plan(nb::module_& module) {
  module.def("plan", plan_of);
  module.def("device_kinds", device_kinds);
}

}  // namespace pippin::python
