#pragma once

#include <memory>

#include "pippin/experimental/device.h"

namespace example {

/// A pretend NPU, called "npu". Like a real one it knows a few ops, wants fixed shapes, holds every
/// value in f16, and has a small memory.
std::shared_ptr<const pippin::experimental::Device> make_npu();

}  // namespace example
