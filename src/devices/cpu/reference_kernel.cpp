#include "devices/cpu/kernels.h"

namespace pippin::cpu {

void bind_reference(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  std::vector<Place> operands;
  for (const Value operand : node->operands) operands.push_back(binder.read(operand));
  const Place result = binder.write_dense(node);
  binder.add({operands.empty() ? "fill" : "reference",
              [=, bindings = binder.bindings()](const Frame& frame) {
                std::vector<TensorView> views;
                for (const Place& operand : operands) views.push_back(frame.view(operand));
                node->op.evaluate({views, frame.view(result), bindings});
              }});
}

}  // namespace pippin::cpu
