#pragma once

#include "devices/cpu/block_args.h"

namespace pippin::cpu::PIPPIN_ISA {

const BlockLeaves* block_leaves();

}  // namespace pippin::cpu::PIPPIN_ISA
