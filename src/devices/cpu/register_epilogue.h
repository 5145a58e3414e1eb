#pragma once

#include <optional>

#include "devices/cpu/tile_program.h"

namespace pippin::cpu {

/// Rows of consecutive elements, or one element for all.
struct EpilogueOperand {
  /// How it must vary over the result.
  enum class Extent : uint8_t { scalar, row, matrix };

  /// For a value that the fusion loads.
  static std::optional<EpilogueOperand> loaded(Value value, Extent extent, const Fusion& fusion,
                                               const ProgramSetting& setting);
  /// For the fusion's first store.
  static std::optional<EpilogueOperand> stored(const Fusion& fusion, const ProgramSetting& setting);

  /// The part that starts at this row and column.
  Block at(const Frame& frame, int64_t row, int64_t column) const {
    return {frame.at(origin) + (row * pitch + column * step) * element_size, pitch, step};
  }

  Address origin;
  int64_t pitch;
  int64_t step;
  int64_t element_size;
};

/// The one node that needs `value`, if that is in the body.
Value only_user(const Fusion& fusion, Value value);

/// The start of an anchor's epilogue, as far as the dot kernel can apply it to a tile that is still
/// in registers. Each op rounds as it would in a program.
struct RegisterEpilogue {
  /// Takes what it can from the body of `fusion`, where the last op taken becomes the anchor.
  static RegisterEpilogue take(Fusion& fusion, size_t anchor, const ProgramSetting& setting);

  /// For the block that starts at this row and column.
  Finish at(const Frame& frame, int64_t row, int64_t column) const;

  std::optional<EpilogueOperand> bias;
  std::optional<EpilogueOperand> scale;
  std::optional<EpilogueOperand> shift;
  std::optional<EpilogueOperand> residual;
  std::optional<EpilogueOperand> floor;
  std::optional<EpilogueOperand> ceiling;
  /// Set if nothing is left for a program to do, and the tile can go straight to its place.
  std::optional<EpilogueOperand> destination;
};

}  // namespace pippin::cpu
