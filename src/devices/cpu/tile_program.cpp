#include "devices/cpu/tile_program.h"

#include <algorithm>

namespace pippin::cpu {
namespace {

void run_tile(const TileProgram& program, std::byte* const* bases, int64_t rows, int64_t columns) {
  const auto block = [&](const Slot& slot) {
    return Block{bases[slot.base] + slot.offset, slot.pitch, slot.step};
  };
  int64_t done = 0;
  for (const TileProgram::Instruction& instruction : program.instructions) {
    for (const auto& [base, tile_bytes, share] : program.streams) {
      const int64_t end = std::min((done + 1) * share, tile_bytes);
      for (int64_t at = done * share; at < end; at += kCacheLine)
        __builtin_prefetch(bases[base] + tile_bytes + at, 0, 2);
    }
    ++done;
    LoopArgs args{block(instruction.out),
                  {block(instruction.in[0]), block(instruction.in[1]), block(instruction.in[2])},
                  instruction.every_row ? rows : 1,
                  instruction.columns == instruction.kTileWidth ? columns : instruction.columns};
    if (args.columns == instruction.seamless_columns) args.columns *= std::exchange(args.rows, 1);
    if (const std::span links = instruction.links; !links.empty()) {
      program.run_chain({links.data(), std::ssize(links), bases, args.rows, args.columns});
    } else {
      instruction.loop(args);
    }
  }
}

}  // namespace

void TileProgram::run(const Frame& frame, std::byte* scratch, Range rows, Range columns,
                      float* anchors) const {
  // The table of bases is at the start of the scratch memory.
  auto** bases = reinterpret_cast<std::byte**>(scratch);
  bases[0] = scratch;
  for (int64_t row = rows.begin, height = 0; row < rows.end; row += height) {
    const Extents index = index_of(row, space.row_shape);
    height = std::min({tile_rows, rows.end - row, space.row_shape.back() - index.back()});

    std::byte** base = bases + 1;
    for (const Space::Access& access : space.accesses) {
      *base++ = frame.at(access.origin) + offset_of(index, access.row_strides) +
                columns.begin * access.column_stride;
    }
    for (int anchor = 0; anchor < anchor_count; ++anchor) {
      *base++ = reinterpret_cast<std::byte*>(anchors + anchor * anchor_spacing +
                                             (row - rows.begin) * anchor_pitch);
    }

    for (int64_t left = columns.size();; left -= tile_columns) {
      run_tile(*this, bases, height, std::min(tile_columns, left));
      if (left <= tile_columns) break;
      base = bases + 1;
      for (const Space::Access& access : space.accesses)
        *base++ += tile_columns * access.column_stride;
      for (int anchor = 0; anchor < anchor_count; ++anchor) *base++ += tile_columns * sizeof(float);
    }
  }
}

}  // namespace pippin::cpu
