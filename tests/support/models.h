#pragma once

// Graphs as models, and the ways to run one that must all give the same results.

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/executable.h"
#include "support/tensors.h"

namespace pippin::test {

/// Reads the text form, in which a semicolon also ends a line.
Graph parse(std::string source);

/// These two keep rounding marks.
inline constexpr CompileOptions kPassesOn{Precision::declared, true};
inline constexpr CompileOptions kPassesOff{Precision::declared, false};

const Device& reference_device();
/// With the best instruction set, on one thread.
const Device& cpu_device();

std::shared_ptr<const Executable> compile(const Graph& graph, const Device& device = cpu_device(),
                                          CompileOptions options = kPassesOn);
Tensors run(const Graph& graph, const Tensors& inputs, const Device& device = cpu_device(),
            CompileOptions options = kPassesOn);
inline Tensors run_reference(const Graph& graph, const Tensors& inputs) {
  return run(graph, inputs, reference_device(), kPassesOff);
}

Tensors random_inputs(const Graph& graph, const Bindings& sizes = {});

/// The kernel of each step that the CPU takes for dense inputs and outputs, copies included.
std::vector<std::string> steps_of(const Graph& graph, const Bindings& sizes = {});

/// Runs on scattered inputs and outputs, and fails the test if a guard byte changes.
Tensors run_scattered(const Executable& model, const Tensors& inputs, Random& random);
/// Runs with outputs that lie on inputs, exactly or a little way along.
Tensors run_aliased(const Executable& model, const Tensors& inputs, Random& random);

/// Holds the CPU to `expected` at every instruction set, on dense, scattered and aliased buffers,
/// and to the same bits on 1, 2 and 3 threads. Then it does `expect_on_gpus`.
void expect_on_cpu(const Graph& graph, const Tensors& inputs, const Tensors& expected,
                   Tolerance tolerance, CompileOptions options = kPassesOn, uint64_t seed = 0);
/// The same, against the reference device on random inputs.
void expect_like_reference(const Graph& graph, Tolerance tolerance, const Bindings& sizes = {});
/// The same and on the reference device, with passes on and off, and the inputs fed and constant.
void expect_everywhere(const Graph& graph, const Tensors& inputs, const Tensors& expected,
                       Tolerance tolerance = kSameBits);

/// Matches a callable that throws an `Error` with `words` in its message or hint.
inline auto fails_with(const std::string& words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

}  // namespace pippin::test
