#pragma once

#include "pippin/model.h"

namespace pippin {

/// Whether a device may keep a value in f16 or bf16 where the model declares it so.
constexpr bool may_narrow(Precision precision) {
  return precision == Precision::automatic || precision == Precision::bf16;
}

}  // namespace pippin
