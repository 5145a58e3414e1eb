// Memory is given up in the order of what it costs in time: first large activations, by computing
// them again for gradients or by running in bands; then scratch memory, by giving its largest users
// fewer threads; and last the kernels that need much of it. Whether a way fits is never estimated:
// it is bound, and the schedule says.

#include "devices/cpu/memory_limit.h"

#include "passes/bands.h"
#include "passes/recompute.h"
#include "passes/substitute.h"
#include "runtime/work.h"

namespace pippin::cpu {
namespace {

/// Winograd's.
constexpr int64_t kTile = 4;
/// Values are dissolved down to the largest one's size over 2 to this power.
constexpr int kDeepestLevel = 7;
/// A band is a value that is just worth dissolving, over each of these.
constexpr std::array<int64_t, 5> kBandDivisors = {2, 4, 8, 16, 32};
/// In floating-point operations: what it costs to move a byte, and to start a kernel.
constexpr double kByteCost = 8;
constexpr double kLaunchCost = 500'000;

int64_t need_of(const Schedule& schedule) {
  return checked_add(schedule.arena_bytes, schedule.scratch_bytes);
}

double cost_of(const Bands& bands, std::span<const Work> work) {
  const std::vector<Bands::Repeat> repeats = bands.repeats();
  double cost = 0;
  for (size_t id = 0; id < work.size(); ++id) {
    const Work& own = work[id];
    const double each_time = own.weight_bytes * kByteCost + (own.starts_kernel ? kLaunchCost : 0);
    cost += repeats[id].share * (own.operations + own.bytes * kByteCost) +
            static_cast<double>(repeats[id].pieces) * each_time;
  }
  return cost;
}

/// Builds another graph with the same results.
using Way = std::function<Graph()>;

/// The ways to run a graph of fixed sizes in less memory: by recomputation, and then in bands, each
/// with the cheapest first.
std::vector<Way> ways_to_save(const Machine& machine, const Graph& graph) {
  const std::vector<Fusion> fusions = fusions_of(machine, graph);
  std::vector<KernelInfo> kernels;
  int64_t largest = 0;
  for (const Fusion& fusion : fusions) {
    kernels.push_back({.nodes = fusion.nodes()});
    for (const Value value : fusion.stores)
      largest = std::max(largest, element_count(value.shape()).value() * size_of(value.dtype()));
  }

  const std::vector<Work> work = work_of(graph, kernels, {});
  std::map<double, Bands> by_cost;  // Options that make no difference give the same cost.
  for (int level = 0; level <= kDeepestLevel; ++level) {
    for (const int64_t divisor : kBandDivisors) {
      for (const bool recomputes : {false, true}) {
        const int64_t least = largest >> level;
        const BandOptions options{least, std::max<int64_t>(least / divisor, 1), recomputes, kTile};
        if (const auto bands = Bands::plan(graph, fusions, options))
          by_cost.emplace(cost_of(*bands, work), *bands);
      }
    }
  }
  std::vector<Way> ways;
  for (Recomputation& plan : Recomputation::plans(graph, fusions))
    ways.emplace_back([plan = std::move(plan)] { return plan.build(); });
  for (auto& entry : by_cost)
    ways.emplace_back([bands = std::move(entry.second)] { return bands.build(); });
  return ways;
}

class Search {
 public:
  Search(const CpuGraph& graph, const Call& call, const Schedule& unlimited)
      : machine_(graph.machine()),
        call_(call),
        limit_(machine_.options.memory_limit),
        unlimited_need_(need_of(unlimited)),
        least_need_(unlimited_need_),
        fixed_(substituted(graph.graph(), substitution_of(call.bindings))),
        ways_(ways_to_save(machine_, fixed_)),
        arenas_{unlimited.arena_bytes} {}

  Fit run() {
    for (size_t way = 1; way <= ways_.size(); ++way) {
      const Fit fit{compile(way, Choose::fastest)};
      const Schedule schedule = fit.substitute->try_bind(call_, fit.most_scratch);
      if (fits(schedule)) return fit;
      arenas_.push_back(schedule.arena_bytes);
    }
    // The smallest arena is tried even if it is too large, to learn the least need.
    const int64_t hopeful = std::max(limit_, std::ranges::min(arenas_));
    for (const Choose choose : {Choose::fastest, Choose::leanest}) {
      for (size_t way = 0; way < arenas_.size(); ++way) {
        if (arenas_[way] > hopeful) continue;
        const auto graph = compile(way, choose);
        const Fit fit{graph, limit_ - graph->try_bind(call_, CpuGraph::kAnyScratch).arena_bytes};
        if (fits(graph->try_bind(call_, fit.most_scratch))) return fit;
      }
    }
    throw Error(text("memory_limit is {} bytes, but activations and scratch need at least {} for "
                     "these inputs",
                     limit_, least_need_),
                text("with no limit they take {}, and run fastest", unlimited_need_));
  }

 private:
  /// Way 0 is the graph as it is.
  std::shared_ptr<const CpuGraph> compile(size_t way, Choose choose) const {
    return std::make_shared<CpuGraph>(
        machine_, way == 0 ? substituted(fixed_, {}) : ways_[way - 1](), choose);
  }

  bool fits(const Schedule& schedule) {
    least_need_ = std::min(least_need_, need_of(schedule));
    return need_of(schedule) <= limit_;
  }

  const Machine& machine_;
  const Call& call_;
  int64_t limit_;
  int64_t unlimited_need_;
  int64_t least_need_;
  Graph fixed_;
  std::vector<Way> ways_;
  std::vector<int64_t> arenas_;  // In bytes, for each way so far.
};

}  // namespace

Fit fit_to_limit(const CpuGraph& graph, const Call& call) {
  const int64_t limit = graph.machine().options.memory_limit;
  if (limit == 0) return {};
  const Schedule unlimited = graph.try_bind(call, CpuGraph::kAnyScratch);
  return need_of(unlimited) <= limit ? Fit{} : Search(graph, call, unlimited).run();
}

}  // namespace pippin::cpu
