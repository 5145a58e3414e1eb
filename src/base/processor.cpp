#include "base/processor.h"

#include <fstream>

#include "base/fork.h"

namespace pippin {

const std::string& processor_name() {
  return once([]() -> std::string {
    std::ifstream file("/proc/cpuinfo");
    for (std::string line; std::getline(file, line);) {
      const size_t colon = line.find(": ");
      if (line.starts_with("model name") && colon != line.npos) return line.substr(colon + 2);
    }
    return "CPU";
  });
}

}  // namespace pippin
