#pragma once

#include <cstdint>

#include "runtime/device.h"

namespace pippin {

/// What a device's time is counted in.
enum class Unit : uint8_t {
  call,        ///< Starting a stage and waiting for it.
  launch,      ///< One more kernel.
  transfer,    ///< A byte to or from the host.
  memory,      ///< A byte that a kernel reads or writes.
  arithmetic,  ///< A simple scalar function of one element.
  matmul,      ///< A floating-point operation of this op, as are the next two.
  conv,
  attention,
};
inline constexpr size_t kUnitCount = 8;

/// The seconds that one unit takes, in a model that is declared in f16 or not. It is measured when
/// first asked for, by running a small graph, and is then kept in the disk cache. A device that
/// has no description, or can't run that graph, counts as slow.
double measured_rate(const Device& device, Unit unit, bool is_narrow);

}  // namespace pippin
