#include "api/plan.h"

#include <map>

#include "runtime/executable.h"

namespace pippin {

std::vector<PlanRow> plan_of(const Model& model) {
  const Executable& executable = executable_of(model);
  std::map<const SourceOp*, const KernelInfo*> kernel_of;
  const std::vector<KernelInfo> kernels = executable.program.kernels();
  for (const KernelInfo& kernel : kernels) {
    for (const auto& origin : kernel.origins) kernel_of[origin.get()] = &kernel;
  }
  std::vector<PlanRow> rows;
  for (const auto& op : executable.source_ops) {
    const KernelInfo* kernel = kernel_of[op.get()];
    rows.push_back(
        {op->type, op->name, kernel ? executable.device : "", kernel ? kernel->name : ""});
  }
  return rows;
}

}  // namespace pippin
