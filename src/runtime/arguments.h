#pragma once

// Checks of what a caller hands to a run.

#include <span>
#include <vector>

#include "pippin/model.h"
#include "runtime/device.h"

namespace pippin {

/// The place of `name` among the specs. Throws if it has none.
size_t find_port(std::span<const TensorSpec> specs, std::string_view name, std::string_view role);

/// Puts named views in the order of `specs`. `role` is "input" or "output".
std::vector<TensorView> in_order(const NamedViews& views, std::span<const TensorSpec> specs,
                                 std::string_view role);

/// Checks the inputs' types and shapes, and returns the values of their symbols.
Bindings check_inputs(const Graph& graph, std::span<const TensorView> inputs);

/// Checks the outputs' types and shapes, and that none overlaps itself.
void check_outputs(const Graph& graph, const Bindings& bindings,
                   std::span<const TensorView> outputs);

struct Overlaps {
  std::vector<Alias> aliases;
  std::vector<Range> ranges;  ///< The addresses of each input, and then of each output.
};

/// Checks what can change from one call to the next while shapes and strides stay the same, and
/// finds the outputs that overlap inputs. Allocates only to grow `found`.
void check_addresses(const Graph& graph, std::span<const TensorView> inputs,
                     std::span<const TensorView> outputs, Overlaps& found);

}  // namespace pippin
