#pragma once

#include <string>
#include <vector>

#include "pippin/model.h"

namespace pippin {

struct PlanRow {
  std::string op;
  std::string name;
  std::string device;  ///< Empty for an op that needs no kernel, such as a constant or a view.
  std::string kernel;
};

/// One row for each source op, in source order.
std::vector<PlanRow> plan_of(const Model& model);

}  // namespace pippin
