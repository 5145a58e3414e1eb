// A shortest path through the nodes in order, with the device as its state. A change of device
// costs a call and the transfer of every value that is still needed, so regions form by themselves
// and end where the graph is thin. Staying on one device is among the paths, so the choice is never
// estimated to be slower than that. Weights stay on their device, and cost memory but no time.

#include "runtime/partition.h"

#include <algorithm>
#include <cmath>

#include "ops/control.h"
#include "ops/fft.h"

namespace pippin {
namespace {

/// The rest is for scratch, staging and the driver.
constexpr double kUsableMemory = 0.9;
constexpr const char* kNoRoom = "too little memory";

std::string duration(double seconds) {
  return seconds < 1e-3 ? text("{:.3g} us", seconds * 1e6) : text("{:.4g} ms", seconds * 1e3);
}

/// Whether its decomposition takes time and memory in the square of a size that only a call gives.
/// Typical sizes would hide that.
bool is_quadratic_in_parts(Value node) {
  return node.as<Fft>() && !node.as<Fft>()->length.is_constant();
}

/// The memory of a device, in which the weights are one allocation and the arena is another.
class Room {
 public:
  explicit Room(const DeviceTraits& traits)
      : total_(usable(traits.memory_bytes)), piece_(usable(traits.largest_allocation)) {}

  bool holds(double weights, double arena) const {
    return weights + arena <= total_ && std::max(weights, arena) <= piece_;
  }

 private:
  static double usable(int64_t bytes) {
    return bytes > 0 ? kUsableMemory * static_cast<double>(bytes) : HUGE_VAL;
  }

  double total_;
  double piece_;
};

class Planner {
 public:
  Planner(const Graph& graph, const Targets& targets, Precision precision)
      : graph_(graph), targets_(targets), count_(targets.devices.size()) {
    list_tasks();
    for (size_t device = 0; device < count_; ++device) {
      costs_.emplace_back(targets, device, graph, precision);
      find_obstacles(device);
    }
    for (Task& task : tasks_) {
      if (is_quadratic_in_parts(task.node)) keep_whole(task);
    }
  }

  Partition run() {
    std::vector<size_t> path = cheapest_path();
    while (evict(path)) path = cheapest_path();

    Partition result{.reasons = std::vector<std::string>(graph_.size())};
    if (std::ranges::adjacent_find(path, std::not_equal_to()) != path.end()) {
      result.devices.resize(graph_.size());
    } else if (!path.empty()) {
      result.home = path[0];
    }
    for (size_t i = 0; i < path.size(); ++i) {
      result.reasons[tasks_[i].node->id] = reason_for(tasks_[i], path[i]);
      if (result.is_split()) result.devices[tasks_[i].node->id] = path[i];
    }
    return result;
  }

 private:
  /// A node that needs a device.
  struct Task {
    Value node;
    Work work;
    const Pin* pin = nullptr;
    double host_bytes = 0;  // The inputs that it is the first to read, and its result if it leaves.
    double live_bytes = 0;  // What earlier tasks have made for this one and later ones.
    std::vector<std::string> obstacles{};  // By device. Empty where it may run.

    bool may_use(size_t device) const { return obstacles[device].empty(); }
    int64_t choices() const { return std::ranges::count_if(obstacles, &std::string::empty); }
  };

  std::string_view name_of(size_t device) const { return targets_.devices[device]->name(); }

  const Pin* pin_of(Value node) const {
    for (const Pin& pin : targets_.pins) {
      if (std::ranges::any_of(node->origins, [&](const auto& op) { return matches(pin, *op); }))
        return &pin;
    }
    return nullptr;
  }

  std::vector<bool> wanted_by_host() const {
    std::vector<bool> wanted(graph_.size());
    for (const Output& output : graph_.outputs()) wanted[output.value->id] = true;
    for (const Value node : graph_.nodes()) {
      if (!node->op.flags().control) continue;
      for (const Value operand : node->operands) wanted[operand->id] = true;
    }
    return wanted;
  }

  void list_tasks() {
    const std::vector<Work> work = work_of(graph_, likely_kernels(graph_), targets_.sizes);
    const std::vector<bool> is_constant = constant_nodes(graph_);
    const std::vector<bool> leaves = wanted_by_host();
    std::vector<size_t> last_reader(graph_.size(), SIZE_MAX);
    for (const Value node : graph_.nodes()) {
      if (node.as<Input>() || node.as<Constant>() || node->op.flags().control) continue;
      if (is_constant[node->id] && !leaves[node->id]) continue;
      Task task{node, work[node->id], pin_of(node)};
      if (leaves[node->id]) task.host_bytes = targets_.sizes.bytes(node);
      for (const Value operand : node->operands) {
        const bool is_first = std::exchange(last_reader[operand->id], tasks_.size()) == SIZE_MAX;
        if (is_first && (operand.as<Input>() || operand.as<Result>())) {
          task.host_bytes += targets_.sizes.bytes(operand);
        }
      }
      tasks_.push_back(std::move(task));
    }

    std::vector<double> freed(tasks_.size());  // By the task that is the last to read it.
    double live = 0;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const Value node = tasks_[i].node;
      tasks_[i].live_bytes = std::max(live, 0.0);
      if (const size_t last = last_reader[node->id]; last != SIZE_MAX) {
        live += targets_.sizes.bytes(node);
        freed[last] += targets_.sizes.bytes(node);
      }
      live -= freed[i];
    }
  }

  double working_bytes(const Task& task) const {
    return task.live_bytes + (task.node->op.is_view() ? 0 : targets_.sizes.bytes(task.node));
  }

  void find_obstacles(size_t device) {
    const Device& target = *targets_.devices[device];
    rooms_.emplace_back(target.traits());
    const std::vector<std::string> refused = refusals(target, graph_);
    const bool is_reserved = device + targets_.reserved >= count_;
    for (Task& task : tasks_) {
      std::string& obstacle = task.obstacles.emplace_back(refused[task.node->id]);
      if (!obstacle.empty()) continue;
      if (task.pin ? task.pin->device != target.name() : is_reserved) {
        obstacle = "not pinned to it";
      } else if (!rooms_[device].holds(task.work.weight_bytes, working_bytes(task))) {
        obstacle = kNoRoom;
      }
    }
  }

  /// Closes the devices that would decompose it, unless that leaves none.
  void keep_whole(Task& task) const {
    Task whole = task;
    for (size_t device = 0; device < count_; ++device) {
      if (!task.may_use(device) || targets_.devices[device]->supports(task.node)) continue;
      whole.obstacles[device] = "its cost there grows with the square of an open size";
    }
    if (whole.choices() > 0) task = std::move(whole);
  }

  /// Closes a device from the task on at which it would be full. Returns whether one would.
  bool evict(const std::vector<size_t>& path) {
    std::vector<double> weights(count_);
    for (size_t i = 0; i < path.size(); ++i) {
      const size_t device = path[i];
      weights[device] += tasks_[i].work.weight_bytes;
      if (rooms_[device].holds(weights[device], working_bytes(tasks_[i]))) continue;
      for (Task& task : std::span(tasks_).subspan(i)) {
        if (task.may_use(device)) task.obstacles[device] = kNoRoom;
      }
      return true;
    }
    return false;
  }

  void check_has_device(const Task& task) const {
    if (task.choices() > 0) return;
    std::vector<std::string> reasons;
    for (size_t device = 0; device < count_; ++device) {
      if (task.pin && task.pin->device != name_of(device)) continue;
      reasons.push_back(text("{}: {}", name_of(device), task.obstacles[device]));
    }
    within(describe(task.node->origins), [&] {
      if (task.pin) fail("is pinned by \"{}\" to {}", task.pin->pattern, reasons[0]);
      fail("no device can run it ({})", joined(reasons, "; "));
    });
  }

  double cost_of_move(size_t from, size_t to, double bytes) {
    if (from == to) return 0;
    return costs_[from].of(Unit::transfer, bytes) + costs_[to].of(Unit::transfer, bytes) +
           costs_[to].of(Unit::call, 1);
  }

  /// A device for each task.
  std::vector<size_t> cheapest_path() {
    for (const Task& task : tasks_) check_has_device(task);
    std::vector<size_t> path;
    if (std::ranges::all_of(tasks_, [](const Task& task) { return task.choices() == 1; })) {
      for (const Task& task : tasks_) {
        path.push_back(std::ranges::find(task.obstacles, "") - task.obstacles.begin());
      }
      return path;
    }

    std::vector<double> best(count_);  // By the device of the latest task.
    std::vector<size_t> came_from(tasks_.size() * count_);
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const Task& task = tasks_[i];
      std::vector<double> next(count_, HUGE_VAL);
      for (size_t to = 0; to < count_; ++to) {
        if (!task.may_use(to)) continue;
        for (size_t from = 0; from < count_; ++from) {
          if (i > 0 && !tasks_[i - 1].may_use(from)) continue;
          const double arrival = i == 0 ? costs_[to].of(Unit::call, 1)
                                        : best[from] + cost_of_move(from, to, task.live_bytes);
          if (arrival >= next[to]) continue;
          next[to] = arrival;
          came_from[i * count_ + to] = from;
        }
        next[to] += costs_[to].of(task.work) + costs_[to].of(Unit::transfer, task.host_bytes);
      }
      best = std::move(next);
    }
    path.resize(tasks_.size());
    size_t device = std::ranges::min_element(best) - best.begin();
    for (size_t i = tasks_.size(); i-- > 0; device = came_from[i * count_ + device])
      path[i] = device;
    return path;
  }

  std::string reason_for(const Task& task, size_t chosen) {
    if (task.pin) return text("pinned by \"{}\"", task.pin->pattern);
    std::vector<std::string> rivals;
    for (size_t device = 0; device < count_; ++device) {
      if (device == chosen) continue;
      rivals.push_back(
          text("{}: {}", name_of(device),
               task.may_use(device) ? comparison(task, chosen, device) : task.obstacles[device]));
    }
    return joined(rivals, "; ");
  }

  std::string comparison(const Task& task, size_t chosen, size_t rival) {
    const double here = costs_[chosen].of(task.work);
    const double there = costs_[rival].of(task.work);
    if (here == there) return "no faster";
    return text("{}, {} against {}{}", there > here ? "slower" : "faster", duration(there),
                duration(here), there > here ? "" : ", but not worth the move");
  }

  const Graph& graph_;
  const Targets& targets_;
  size_t count_;  // Of devices.
  std::vector<Task> tasks_;
  std::vector<Costs> costs_;  // By device, as is the next.
  std::vector<Room> rooms_;
};

}  // namespace

Partition partition(const Graph& graph, const Targets& targets, Precision precision) {
  return targets.devices.size() == 1 ? Partition() : Planner(graph, targets, precision).run();
}

}  // namespace pippin
