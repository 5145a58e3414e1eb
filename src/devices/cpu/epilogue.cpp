#include "devices/cpu/epilogue.h"

namespace pippin::cpu {

ConvEpilogue::ConvEpilogue(const Binding& binding, const Fusion& fusion, Result result) {
  Binder& binder = binding.binder;
  const Extents shape = evaluate(fusion.shape, binder.bindings());
  channels_ = shape[1];

  ProgramSetting setting{binding.machine.kernels, binder.bindings()};
  setting.order = channels_last(static_cast<int>(shape.size()));
  setting.anchor_pitch = pitch();
  for (const Value load : fusion.loads) setting.loads.push_back(binder.read(load));
  if (result == Result::stored) {
    for (const Value store : fusion.stores)
      setting.stores.push_back(binder.write(store, setting.order));
    setting.in_place = binder.writes_in_place();
  }
  if (element_count(shape) == 0) return;

  Fusion rest = fusion;
  registers_ = RegisterEpilogue::take(rest, 0, setting);
  const bool is_done =
      result == Result::kept ? rest.body.empty() : registers_.destination.has_value();
  if (!is_done) rest_ = compile_program(rest, setting);
}

}  // namespace pippin::cpu
