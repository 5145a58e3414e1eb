#pragma once

#include <optional>

#include "devices/cpu/tile_program.h"

namespace pippin::cpu {

/// The start of an anchor's epilogue, as far as the dot kernel can apply it to a tile that is still
/// in registers. Each op rounds as it would in a program.
struct RegisterEpilogue {
  /// Rows of consecutive floats.
  struct Operand {
    Address origin;
    int64_t pitch;
  };

  /// Takes what it can from the body of `fusion`, where the last op taken becomes the anchor.
  static RegisterEpilogue take(Fusion& fusion, size_t anchor, const ProgramSetting& setting);

  /// For the block that starts at this row and column.
  Finish at(const Frame& frame, int64_t row, int64_t column) const;

  std::optional<Operand> bias;
  std::optional<Operand> scale;
  std::optional<Operand> residual;
  std::optional<Operand> floor;
  std::optional<Operand> ceiling;
  /// Set if nothing is left for a program to do, and the tile can go straight to its place.
  std::optional<Operand> destination;
};

}  // namespace pippin::cpu
