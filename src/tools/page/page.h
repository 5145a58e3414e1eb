#pragma once

// A model's trials, plan, profile and errors, as one HTML page that needs no other file.

#include <filesystem>
#include <functional>
#include <string_view>

#include "tools/benchmark.h"

namespace pippin {

struct PageRequest : BenchmarkRequest {
  std::filesystem::path output;
  /// Whether to measure each op's error, which takes about six runs more.
  bool compares = true;
};

/// A profile or a comparison that the model doesn't allow is left out, and the page says why.
void write_page(const PageRequest& request, const std::function<void(std::string_view)>& progress);

/// `web/page.html`, with the files that it refers to inside it. The build generates this.
extern const std::string_view kBlankPage;

}  // namespace pippin
