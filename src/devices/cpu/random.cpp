#include "ops/random.h"

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

void bind_uniform(const Binding& binding) {
  constexpr int64_t kTaskElements = 4096;
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Address key = binder.read(node.operand(0));
  const Place out = binder.write_dense(node);
  const int64_t count = element_count(out.shape());
  const int64_t tasks = ceil_div(count, kTaskElements);
  binder.add(binding.machine.step("uniform", tasks, 6 * count, 0,
                                  [=](const Frame& frame, Tasks& own, std::byte*) {
                                    while (const auto task = own.next()) {
                                      Uniform::fill(load_unaligned<uint64_t>(frame.at(key)),
                                                    even_part(count, tasks, *task), frame.at(out));
                                    }
                                  }));
}

}  // namespace pippin::cpu
