#pragma once

// Runs a model on inputs that are larger than it takes, tile by tile.

#include <functional>
#include <optional>
#include <vector>

#include "pippin/model.h"

namespace pippin {

/// Lengths count elements of the largest input, of those with the most axes.
struct Tiling {
  /// The axes to cut. By default, all but the first two: the batch and the channels.
  std::vector<int64_t> axes{};
  /// A size for each of them, or one for all. By default, the model's own.
  std::vector<int64_t> tile{};
  /// What neighbours share. By default, a quarter of a tile.
  std::optional<int64_t> overlap{};
  /// How much of that, in the middle, they cross-fade over. By default, half of it.
  std::optional<int64_t> blend{};
  /// Tiles in one run. By default, the model's own batch size, or else 1.
  std::optional<int64_t> batch{};
};

/// Told how many tiles are done, before the first run and after each.
using TileProgress = std::function<void(int64_t done, int64_t total)>;

/// Returns the whole outputs, in the model's order. They are those of one run on the whole inputs
/// if no result depends on elements further than `(overlap - blend) / 2` from it.
std::vector<Tensor> run_tiled(const Model& model, const NamedViews& inputs, const Tiling& tiling,
                              const TileProgress& progress);

}  // namespace pippin
