#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "passes/fuse.h"
#include "pippin/model.h"

namespace pippin {

/// One kernel's part of a graph, as a graph of its own, with the strides that it was bound to.
struct Layer {
  /// What the kernel reads becomes inputs, but for constants. Unless `keeps_symbols`, the sizes
  /// become numbers.
  static Layer of(const Fusion& fusion, const Bindings& sizes, bool keeps_symbols,
                  const std::function<Extents(Value)>& strides_of);

  std::string kernel;
  Precision precision = Precision::automatic;
  Graph graph;
  /// For each input and each output. Empty for a dense one.
  std::vector<Extents> input_strides;
  std::vector<Extents> output_strides;
  Bindings sizes;  ///< Of the symbols in the graph.
};

/// The kernel's name, and then the graph's text form with semicolons for line breaks:
///
///     matmul: %0 = input(type=f32[8, 64], strides=[1, 8]); %1 = weights(type=f32[64, 32],
///     low=-0.2, high=0.2); %2 = matmul(%0, %1) : f32[8, 32]; %3 = output(%2)
///
/// `weights` is a `StandIn` for a constant, and `size` gives a symbol its value. The name is
/// followed by " in bf16" under that precision.
std::string to_line(const Layer& layer);

/// Reads it back, with seeded elements for the weights. The kernel's name may be left out.
Layer parse_layer(std::string_view line);

}  // namespace pippin
