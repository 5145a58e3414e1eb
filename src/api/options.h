#pragma once

#include <string>

#include "pippin/model.h"
#include "runtime/executable.h"

namespace pippin {

/// `Options` with the environment's defaults filled in, and checked.
struct Settings {
  explicit Settings(const Options& options);

  std::string devices;
  bool borrows_weights;
  CompileOptions compile;
  Targets targets;
};

Precision precision_of(const Options& options);
/// 0 stands for the default.
int thread_count(int requested);
/// Reads a count of bytes, or a number with K, M or G for a power of 1,024, such as "1.5G".
int64_t parse_bytes(std::string_view size);

}  // namespace pippin
