// Nodes are visited from last to first. Each that is needed whole tries all of its axes, and takes
// the one along which the most memory dissolves into it. What it still reads is then needed whole.

#include "passes/bands.h"

#include <algorithm>
#include <numeric>

#include "ops/movement.h"
#include "ops/views.h"
#include "passes/probes.h"

namespace pippin {
namespace {

constexpr int64_t kMostBands = 64;
/// Bounds the time that building and binding take.
constexpr int64_t kMostNodes = 50'000;

}  // namespace

class Bands::Planner {
 public:
  Planner(const Graph& graph, std::span<const Fusion> kernels, const BandOptions& options)
      : options_(options), users_(users_of(graph)), stored_bytes_(graph.size()), plan_(graph) {
    for (const Fusion& kernel : kernels) {
      for (const Value value : kernel.stores) {
        stored_bytes_[value->id] = element_count(value.shape()).value() * size_of(value.dtype());
      }
    }
    for (const Value input : graph.inputs()) plan_.is_whole_[input->id] = true;
    for (const Output& output : graph.outputs()) plan_.is_whole_[output.value->id] = true;
  }

  std::optional<Bands> run() {
    const std::vector<Value>& nodes = plan_.graph_->nodes();
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (plan_.is_whole_[(*node)->id]) visit(*node);
      if (new_nodes_ > kMostNodes) return std::nullopt;
    }
    return plan_.segments_.empty() ? std::nullopt : std::optional(std::move(plan_));
  }

 private:
  Value node_at(int id) const { return plan_.graph_->nodes()[id]; }

  void visit(Value root) {
    Segment best;
    int64_t best_saving = 0;
    // A view is left to its operand, whose bands can be written straight into their places.
    for (const int axis : all_axes(root->op.is_view() ? 0 : root.rank())) {
      Segment segment = grow(root, axis);
      const int64_t saving = segment.members.size() > 1 ? divide(segment) : 0;
      if (saving <= best_saving) continue;
      best = std::move(segment);
      best_saving = saving;
    }

    const auto keep_operands = [&](Value node) {
      for (const Value operand : node->operands) {
        if (!best.members.contains(operand->id)) plan_.is_whole_[operand->id] = true;
      }
    };
    keep_operands(root);
    for (const auto& entry : best.members) keep_operands(node_at(entry.first));
    new_nodes_ += std::ssize(best.members) * best.bands;
    if (best_saving > 0) plan_.segments_.emplace(root->id, std::move(best));
  }

  /// Takes in each operand that all of the members so far would cut along one axis.
  Segment grow(Value root, int root_axis) const {
    Segment segment;
    std::map<int, std::optional<int>> wanted{{root->id, root_axis}};
    while (!wanted.empty()) {
      const auto [id, axis] = *wanted.rbegin();
      wanted.erase(id);
      const Value node = node_at(id);
      if (!axis || (node != root && !may_dissolve(node, segment))) continue;
      const std::optional<Cut> cut = Cut::of(node, *axis);
      if (!cut) continue;
      segment.members.emplace(id, Member{*cut});
      for (size_t i = 0; i < node->operands.size(); ++i) {
        const auto theirs = cut->source(i) ? std::optional(cut->source(i)->axis) : std::nullopt;
        auto& agreed = wanted.try_emplace(node.operand(i)->id, theirs).first->second;
        if (agreed != theirs) agreed.reset();
      }
    }
    return segment;
  }

  /// A view, or a value inside a kernel, takes no memory, and goes with its user.
  bool may_dissolve(Value node, const Segment& segment) const {
    const int64_t bytes = stored_bytes_[node->id];
    const auto is_member = [&](Value user) { return segment.members.contains(user->id); };
    return !plan_.is_whole_[node->id] && (bytes == 0 || bytes >= options_.least_bytes) &&
           (options_.recomputes || std::ranges::all_of(users_[node->id], is_member));
  }

  /// Settles the grains and the number of bands, and returns the bytes that this saves.
  int64_t divide(Segment& segment) const {
    auto& [root, last] = *segment.members.rbegin();
    int64_t total = 0;
    int64_t largest = 0;
    for (auto& [id, member] : segment.members) {
      member.grain = grain_of(node_at(id), segment);
      if (id == root) continue;
      total = checked_add(total, stored_bytes_[id]);
      largest = std::max(largest, stored_bytes_[id]);
    }
    const int64_t rows = node_at(root).dim(last.cut.axis()).value();
    const int64_t wanted = std::min(ceil_div(largest, options_.band_bytes), kMostBands);
    // Bands of whole tiles spare the windows before them some rows.
    if (const int64_t tiled = std::lcm(last.grain, options_.tile); rows >= tiled * wanted)
      last.grain = tiled;
    segment.bands = std::clamp<int64_t>(wanted, 1, ceil_div(rows, last.grain));
    return total - total / segment.bands;
  }

  /// An epilogue has its anchor's grain, so that no slice comes between them.
  int64_t grain_of(Value node, const Segment& segment) const {
    const Cut& cut = segment.members.at(node->id).cut;
    int64_t grain = cut.slides() ? options_.tile : cut.grain();
    if (!node->op.flags().elementwise) return grain;
    for (const Value operand : node->operands) {
      const auto found = segment.members.find(operand->id);
      if (found != segment.members.end() && stored_bytes_[operand->id] == 0)
        grain = std::lcm(grain, found->second.grain);
    }
    return grain;
  }

  const BandOptions& options_;
  std::vector<std::vector<Value>> users_;
  std::vector<int64_t> stored_bytes_;  // By node: 0 unless a kernel writes it.
  Bands plan_;
  int64_t new_nodes_ = 0;
};

std::optional<Bands> Bands::plan(const Graph& graph, std::span<const Fusion> kernels,
                                 const BandOptions& options) {
  return Planner(graph, kernels, options).run();
}

Bands::Rows Bands::rows_of(const Segment& segment, int64_t band) const {
  const auto& [root, last] = *segment.members.rbegin();
  const int64_t size = graph_->nodes()[root].dim(last.cut.axis()).value();
  const Range grains = even_part(ceil_div(size, last.grain), segment.bands, band);
  Rows rows{{root, {grains.begin * last.grain, grains.end * last.grain}}};

  for (auto entry = segment.members.rbegin(); entry != segment.members.rend(); ++entry) {
    const auto found = rows.find(entry->first);
    if (found == rows.end()) continue;
    const Value node = graph_->nodes()[entry->first];
    const auto& [cut, grain] = entry->second;
    Range& own = found->second;
    own = {own.begin / grain * grain,
           std::min(round_up(own.end, grain), node.dim(cut.axis()).value())};
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (!segment.members.contains(node.operand(i)->id)) continue;
      const Range read = cut.rows_read(i, own);
      if (read.size() == 0) continue;
      Range& all = rows.try_emplace(node.operand(i)->id, read).first->second;
      all = {std::min(all.begin, read.begin), std::max(all.end, read.end)};
    }
  }
  return rows;
}

std::vector<Bands::Repeat> Bands::repeats() const {
  std::vector<Repeat> all(graph_->size());
  for (const Value node : graph_->nodes()) {
    if (is_whole_[node->id] && !segments_.contains(node->id)) all[node->id] = {1, 1};
  }
  for (const auto& [root, segment] : segments_) {
    for (int64_t band = 0; band < segment.bands; ++band) {
      for (const auto& [id, rows] : rows_of(segment, band)) {
        const Dim& size = graph_->nodes()[id].dim(segment.members.at(id).cut.axis());
        ++all[id].pieces;
        all[id].share += static_cast<double>(rows.size()) / static_cast<double>(size.value());
      }
    }
  }
  return all;
}

Value Bands::build_band(const Segment& segment, int64_t band, std::span<const Value> wholes,
                        Graph& result) const {
  const Rows rows = rows_of(segment, band);
  std::map<int, Value> pieces;
  for (const auto& [id, own] : rows) {
    const Value node = graph_->nodes()[id];
    const Cut& cut = segment.members.at(id).cut;
    result.set_origins(without_probes(node->origins));
    std::vector<Value> operands;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const int from = node.operand(i)->id;
      if (!cut.source(i)) {
        operands.push_back(wholes[from]);
      } else if (const Range read = cut.rows_read(i, own); read.size() > 0) {
        const bool is_piece = pieces.contains(from);
        operands.push_back(narrow(is_piece ? pieces.at(from) : wholes[from], cut.source(i)->axis,
                                  read.begin - (is_piece ? rows.at(from).begin : 0), read.size()));
      }
    }
    pieces[id] = cut.build(own, std::move(operands));
  }
  return pieces.rbegin()->second;
}

Graph Bands::build() const {
  Graph result;
  std::vector<Value> wholes(graph_->size());
  for (const Value node : graph_->nodes()) {
    if (!is_whole_[node->id]) continue;
    std::vector<Value> operands;
    Op op = node->op;
    if (const auto found = segments_.find(node->id); found != segments_.end()) {
      const Segment& segment = found->second;
      for (int64_t band = 0; band < segment.bands; ++band)
        operands.push_back(build_band(segment, band, wholes, result));
      op = Concat{segment.members.at(node->id).cut.axis()};
    } else {
      for (const Value operand : node->operands) operands.push_back(wholes[operand->id]);
    }
    result.set_origins(node->origins);
    wholes[node->id] = result.add(op, std::move(operands));
  }
  for (const Output& output : graph_->outputs())
    result.output(output.name, wholes[output.value->id]);
  return result;
}

}  // namespace pippin
