#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "devices/cpu/chain.h"
#include "devices/cpu/kernel_set.h"
#include "devices/cpu/space.h"
#include "passes/fuse.h"

namespace pippin::cpu {

/// A fusion's scalar program, bound to places. It runs over one small tile of its space at a time,
/// calling a precompiled vector loop for each op, so that the values in between never leave L1.
struct TileProgram {
  struct Instruction {
    static constexpr int64_t kTileWidth = -1;

    Loop loop;
    Slot out;
    std::array<Slot, 3> in;
    bool every_row;   ///< If not, all rows would be the same, and only one is computed.
    int64_t columns;  ///< Or `kTileWidth`.
    /// At this many columns, each block's rows follow on from each other, and run as one.
    int64_t seamless_columns;

    std::optional<Fn> fn{};     ///< If the loop applies it to f32.
    bool is_used_once = false;  ///< Whether one other instruction is all that reads the result.
    std::vector<Link> links{};  ///< If there are any, this chain runs in place of the loop.
    int64_t op_count = 1;
  };

  /// A place whose next tile follows this one in memory. Only the first and last instructions touch
  /// memory, which would idle in between, so each instruction fetches a share of that next tile,
  /// unless a chain does it all as it goes.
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
  bool bypasses_caches = false;
  int64_t scratch_bytes = 0;
  void (*run_chain)(const ChainArgs&) = nullptr;

  /// Where anchors' results lie: the first at the address that `run` is given, then every
  /// `anchor_spacing` floats.
  int anchor_count = 0;
  int64_t anchor_pitch = 0;
  int64_t anchor_spacing = 0;

  /// In a whole tile.
  int64_t columns_of(const Instruction& instruction) const {
    return instruction.columns == Instruction::kTileWidth ? tile_columns : instruction.columns;
  }

  /// Returns the offset of new scratch memory for a chain's local operand.
  int64_t add_local() {
    return std::exchange(scratch_bytes, scratch_bytes + kChainColumns * int64_t{sizeof(float)});
  }

  /// Runs over part of the space. `anchors` holds the element at the start of both ranges.
  void run(const Frame& frame, std::byte* scratch, Range rows, Range columns,
           float* anchors = nullptr) const;
};

/// The places of a fusion's loads and stores, and how its program is to walk them.
struct ProgramSetting {
  const KernelSet& kernels;
  const Bindings& bindings;
  std::vector<Place> loads;
  /// If empty, the one result takes the place of the anchor.
  std::vector<Place> stores;
  /// The fusion's axes from the outermost to that of the columns.
  Axes order;
  /// Whether a store lies on a load, so that it must wait for the end of the tile.
  bool in_place = false;
  int64_t anchor_pitch = 0;
  int64_t anchor_spacing = 0;
};

TileProgram compile_program(const Fusion& fusion, const ProgramSetting& setting);

/// Joins runs of cheap instructions, each into one that has links.
void form_chains(TileProgram& program);

/// Adds prefetches of the large places, and keeps very large results out of the caches.
void plan_streams(TileProgram& program, std::span<const Place> places, bool by_rows);

/// A program that only copies.
TileProgram compile_copy(const KernelSet& kernels, const Place& from, const Place& to);

}  // namespace pippin::cpu
