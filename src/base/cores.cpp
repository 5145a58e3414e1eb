// How many cores this process may really use.

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace pippin {
namespace {

/// Hardware threads of one core list the same siblings.
int64_t physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return kMaxThreads;
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(text("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        siblings;
    cores.insert(siblings);
  }
  return std::ssize(cores);
}

/// The tightest quota, in cores, of this process's cgroup and those above it.
int64_t quota_cores() {
  int64_t cores = kMaxThreads;
  int64_t quota = 0;
  int64_t period = 0;
  const auto limit = [&] {
    if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(quota, period));
    quota = 0;
  };
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;  // Version 1.
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  limit();

  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;  // Version 2.
    std::filesystem::path folder = "/sys/fs";
    for (const auto& name : std::filesystem::path("cgroup" + line.substr(3))) {
      folder /= name;
      std::ifstream(folder / "cpu.max") >> quota >> period;
      limit();
    }
  }
  return cores;
}

}  // namespace

int default_thread_count() {
  return static_cast<int>(std::max<int64_t>(1, std::min(physical_cores(), quota_cores())));
}

}  // namespace pippin
