#pragma once

#include <array>
#include <span>
#include <vector>

#include "devices/cpu/kernel_set.h"
#include "devices/cpu/space.h"
#include "passes/fuse.h"

namespace pippin::cpu {

/// A fusion's scalar program, bound to places. It runs over one small tile of its space at a time,
/// calling a precompiled vector loop for each op, so that the values in between never leave L1.
struct TileProgram {
  /// A block whose address is known only when the tile is.
  struct Slot {
    int base = 0;        ///< Scratch is base 0. The space's accesses follow, and then the anchors.
    int64_t offset = 0;  ///< In bytes.
    int64_t pitch = 0;
    int64_t step = 0;
  };

  struct Instruction {
    static constexpr int64_t kTileWidth = -1;

    Loop loop;
    Slot out;
    std::array<Slot, 3> in;
    bool every_row;   ///< If not, all rows would be the same, and only one is computed.
    int64_t columns;  ///< Or `kTileWidth`.
    /// At this many columns, each block's rows follow on from each other, and run as one.
    int64_t seamless_columns;
  };

  /// A place whose next tile follows this one in memory. Only the first and last instructions touch
  /// memory, which would idle in between, so each instruction fetches a share of that next tile.
  struct Stream {
    int base;
    int64_t tile_bytes;
    int64_t share;  ///< In bytes.
  };

  Space space;
  int64_t tile_rows;
  int64_t tile_columns;
  std::vector<Instruction> instructions{};
  std::vector<Stream> streams{};
  int64_t scratch_bytes = 0;

  /// Where anchors' results lie: the first at the address that `run` is given, then every
  /// `anchor_spacing` floats.
  int anchor_count = 0;
  int64_t anchor_pitch = 0;
  int64_t anchor_spacing = 0;

  /// Runs over part of the space. `anchors` holds the element at the start of both ranges.
  void run(const Frame& frame, std::byte* scratch, Range rows, Range columns,
           float* anchors = nullptr) const;
};

/// The places of a fusion's loads and stores, and how its program is to walk them.
struct ProgramSetting {
  const KernelSet& kernels;
  const Bindings& bindings;
  std::vector<Place> loads;
  std::vector<Place> stores;
  /// The fusion's axes from the outermost to that of the columns.
  Axes order;
  /// Whether a store lies on a load, so that it must wait for the end of the tile.
  bool in_place = false;
  int64_t anchor_pitch = 0;
  int64_t anchor_spacing = 0;
};

TileProgram compile_program(const Fusion& fusion, const ProgramSetting& setting);

/// A program that only copies.
TileProgram compile_copy(const KernelSet& kernels, const Place& from, const Place& to);

}  // namespace pippin::cpu
