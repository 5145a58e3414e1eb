#pragma once

// Each step of a recurrent layer, forwards or backwards, is cut into tiles of sequences and units.
// A thread gets the same tiles in every step, so its share of the weights stays in its own cache.

#include "devices/cpu/block_maths.h"
#include "devices/cpu/kernels.h"

namespace pippin::cpu {

class RecurrentTile;

class RecurrentTiling {
 public:
  /// Binds the weights, which are the op's second operand. A tile has `blocks` of scratch memory.
  RecurrentTiling(const Binding& binding, int64_t batch, int64_t blocks);

  Step step(std::string_view name, int64_t steps, std::function<void(const Frame&)> run) const;

  /// Calls `body(RecurrentTile)` for each, and waits for them all.
  void each_tile(const Frame& frame, const auto& body) const;

 private:
  friend class RecurrentTile;

  int64_t step_products() const {
    return checked_mul(batch_ * packing_.matrices, checked_mul(packing_.depth, packing_.columns));
  }
  int64_t block_pitch() const { return ceil_div(packing_.strips(), groups_) * kStripColumns; }
  int64_t block_floats() const { return ceil_div(batch_, bands_) * block_pitch(); }

  const KernelSet& kernels_;
  int64_t batch_;
  int64_t blocks_;
  Packing packing_{};
  const std::byte* constant_weights_ = nullptr;
  Address packed_weights_;  // If they are not constant.
  int threads_ = 1;
  int64_t bands_ = 1;   // Of the sequences.
  int64_t groups_ = 1;  // Of the strips of units.
};

class RecurrentTile {
 public:
  RecurrentTile(const RecurrentTiling& tiling, const Frame& frame, int thread, int64_t task);

 protected:
  struct Manner {
    bool accumulates = false;
    bool is_backwards = false;  ///< Through the strips.
  };

  /// This tile's part of a matrix that starts `offset` elements into a place.
  Block part_of(const Place& place, int64_t offset, int64_t pitch) const {
    auto* matrix = reinterpret_cast<float*>(frame_.at(place)) + offset;
    return {matrix + rows_.begin * pitch + units_.begin, pitch, 1};
  }
  Block scratch(int64_t block) const {
    return {scratch_ + block * tiling_.block_floats(), tiling_.block_pitch(), 1};
  }
  /// The whole rows that `part` is of, times one matrix of the weights. `out` is scratch memory.
  void product(const Block& out, const Block& part, int64_t matrix, Manner manner) const;

 private:
  const RecurrentTiling& tiling_;
  const Frame& frame_;
  float* scratch_;
  Range rows_;
  Range strips_;
  Range units_;

 protected:
  BlockMaths math_;
};

void RecurrentTiling::each_tile(const Frame& frame, const auto& body) const {
  parallel(threads_, groups_ * bands_, [&](Tasks& own) {
    while (const auto task = own.next()) body(RecurrentTile(*this, frame, own.thread(), *task));
  });
}

}  // namespace pippin::cpu
