#include "runtime/gpu_memory.h"

#include <algorithm>

namespace pippin {
namespace {

bool is_on_gpu(const TensorView& view) { return view.memory != Memory::host; }

const GpuMemory& memory_that_holds(const Program& program, const TensorView& view,
                                   std::string_view role, const std::string& name) {
  const Program::Stage* stage = program.only_stage();
  const auto* memory = stage ? dynamic_cast<const GpuMemory*>(stage->compiled.get()) : nullptr;
  if (memory && memory->holds(view)) return *memory;

  const std::string found = text("{} \"{}\" is in the memory of cuda:{}", role, name, view.device);
  if (program.rounds().size() > 1) {
    throw Error(found + ", but the model branches, loops or has sizes that depend on elements",
                "copy it to the CPU");
  }
  throw Error(found + ", but the model does not run wholly there",
              text("copy it to the CPU, or set the devices to \"cuda:{}\"", view.device));
}

const GpuMemory& memory_of_input(const Program& program, const TensorView& view, size_t index) {
  return memory_that_holds(program, view, "input",
                           program.graph().inputs()[index].as<Input>()->name);
}

}  // namespace

void check_memory(const Program& program, std::span<const TensorView> inputs,
                  std::span<const TensorView> outputs) {
  const Graph& graph = program.graph();
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs().size()); ++i) {
    if (is_on_gpu(inputs[i])) memory_of_input(program, inputs[i], i);
  }
  for (size_t o = 0; o < std::min(outputs.size(), graph.outputs().size()); ++o) {
    if (is_on_gpu(outputs[o]))
      memory_that_holds(program, outputs[o], "output", graph.outputs()[o].name);
  }
}

Tensor new_output(const Program& program, std::span<const TensorView> inputs, DType dtype,
                  const Extents& shape) {
  const auto beside = std::ranges::find_if(inputs, is_on_gpu);
  if (beside == inputs.end()) return {dtype, shape};
  const std::shared_ptr<void> block =
      memory_of_input(program, *beside, beside - inputs.begin())
          .allocate(checked_mul(element_count(shape), size_of(dtype)));
  TensorView view(block.get(), dtype, shape);
  view.memory = beside->memory;
  view.device = beside->device;
  return {view, block};
}

}  // namespace pippin
