#include "devices/cpu/columns.h"

#include <bit>
#include <set>

#include "devices/cpu/loops.h"
#include "devices/cpu/sum_order.h"
#include "devices/cpu/tile_program.h"
#include "ops/ops.h"

namespace pippin::cpu {
namespace {

/// Less than this stays in cache, where transposing it costs no more than the extra passes.
constexpr int64_t kFewestElements = 8192;
constexpr int64_t kFewestColumns = 8;
/// A task's running totals are this wide, and stay in L2.
constexpr int64_t kWidestStrip = 256;
/// What the elementwise ops compute at a time, and stays in L1.
constexpr int64_t kColumnBlockFloats = 2048;

bool is_wide(Value value) { return value.rank() > 0 && value.dim(-1) != 1; }

/// Folds the operand of one reduction, for a strip of columns and a piece of their length.
struct ColumnFold {
  const KernelSet& kernels;
  Reduction kind;
  Place partials;  // [rows..., pieces, columns]
  int64_t length;
  int64_t width;  // Of a strip.
  TileProgram operand;

  int64_t chains = sum_chains(kernels.lanes);
  int64_t pieces = partials.shape().end()[-2];
  int64_t columns = partials.shape().back();
  int64_t strips = ceil_div(columns, width);
  int64_t height = std::min<int64_t>(std::bit_floor<uint64_t>(kColumnBlockFloats / width), chains);
  Loop combine = apply_loop(kernels, combiner(kind), DType::f32);

  ScratchPlan plan{};
  ScratchPlan::Array<float> totals = plan.add<float>(chains * width);
  ScratchPlan::Array<float> terms = plan.add<float>(height * width);
  ScratchPlan::Array<std::byte> program_scratch = plan.add<std::byte>(operand.scratch_bytes);

  int64_t task_count() const { return element_count(leading(partials.shape(), -1)) * strips; }

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const int64_t line = *task / strips;
      const int64_t first = line % pieces * chains * kLongestChain;
      const int64_t count = std::min(length - first, chains * kLongestChain);
      const Range strip{*task % strips * width, std::min((*task % strips + 1) * width, columns)};
      const auto add = [&](int64_t chain, float* from, int64_t rows) {
        const Block to{totals.in(scratch) + chain * width, width, 1};
        combine({to, {to, {from, width, 1}}, rows, strip.size()});
      };

      int64_t live = std::min(chains, count);
      std::fill_n(totals.in(scratch), live * width, static_cast<float>(identity(kind)));
      for (int64_t done = 0; done < count; done += height) {
        const int64_t row = line / pieces * length + first + done;
        const int64_t rows = std::min(height, count - done);
        operand.run(frame, program_scratch.in(scratch), {row, row + rows}, strip,
                    terms.in(scratch));
        add(done % chains, terms.in(scratch), rows);
      }
      for (int64_t half = chains / 2; half > 0; half /= 2) {
        if (live > half)
          add(0, totals.in(scratch) + half * width, std::exchange(live, half) - half);
      }
      std::copy_n(totals.in(scratch), strip.size(),
                  frame.floats(partials) + line * columns + strip.begin);
    }
  }
};

/// Folds the pieces of each column, in double.
Step join_pieces(const Machine& machine, Reduction kind, const Place& partials, Address result) {
  const int64_t pieces = partials.shape().end()[-2];
  const int64_t columns = partials.shape().back();
  return machine.step(
      "columns", element_count(leading(partials.shape(), -2)), element_count(partials.shape()), 0,
      [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto line = own.next()) {
          const float* from = frame.floats(partials) + *line * pieces * columns;
          float* to = frame.floats(result) + *line * columns;
          for (int64_t column = 0; column < columns; ++column) {
            double total = identity(kind);
            for (int64_t piece = 0; piece < pieces; ++piece)
              total = compute(combiner(kind), total, double{from[piece * columns + column]});
            to[column] = static_cast<float>(total);
          }
        }
      });
}

class ColumnPasses {
 public:
  /// `order` ends with the reduced axis and then that of the columns.
  ColumnPasses(const Binding& binding, const Extents& shape, const Axes& order)
      : machine_(binding.machine),
        binder_(binding.binder),
        fusion_(binding.fusion),
        shape_(shape),
        order_(order) {}

  void bind() {
    for (const Value load : fusion_.loads) places_[load->id] = binder_.read(load);
    for (const Value node : fusion_.body) {
      if (node.as<Reduce>()) fold(node);
    }
    // The wide results come first, since the others might be written over what those read.
    store(/*wide=*/true);
    store(/*wide=*/false);
  }

 private:
  /// The elementwise ops between what has a place and these results.
  Fusion part_for(const std::vector<Value>& results, bool wide) const {
    Fusion part{.stores = results, .shape = Shape(shape_.begin(), shape_.end())};
    if (!wide) part.shape.back() = 1;
    std::set<int> needed;
    const auto need = [&](Value value) {
      if (needed.insert(value->id).second && places_.contains(value->id))
        part.loads.push_back(value);
    };
    std::ranges::for_each(results, need);
    for (auto node = fusion_.body.rbegin(); node != fusion_.body.rend(); ++node) {
      if (!needed.contains((*node)->id) || places_.contains((*node)->id)) continue;
      part.body.push_back(*node);
      std::ranges::for_each((*node)->operands, need);
    }
    std::ranges::reverse(part.body);
    return part;
  }

  ProgramSetting setting_for(const Fusion& part) const {
    ProgramSetting setting{machine_.kernels, binder_.bindings()};
    for (const Value load : part.loads) setting.loads.push_back(places_.at(load->id));
    setting.order = order_;
    return setting;
  }

  void fold(Value node) {
    const Reduction kind = node.as<Reduce>()->kind;
    const auto allocate = [&](int64_t length) {
      Extents shape = shape_;
      shape[shape.size() - 1] = length;
      return binder_.allocate(DType::f32, shape, order_);
    };
    const int64_t pieces =
        ceil_div(shape_.back(), sum_chains(machine_.kernels.lanes) * kLongestChain);
    const Place totals = allocate(1);
    const Place partials = (pieces == 1 ? totals : allocate(pieces)).transposed(order_);

    const int64_t columns = partials.shape().back();
    const int64_t lines = element_count(leading(partials.shape(), -1));
    const int64_t strips =
        std::max(ceil_div(columns, kWidestStrip), ceil_div(machine_.threads, lines));
    // The program leaves its result in the block of an anchor, for which the reduction stands.
    Fusion part = part_for({node.operand(0)}, true);
    part.anchors = {node};
    ProgramSetting setting = setting_for(part);
    setting.anchor_pitch = round_up(ceil_div(columns, strips), kMaxLanes);
    const ColumnFold kernel{machine_.kernels,
                            kind,
                            partials,
                            shape_.back(),
                            setting.anchor_pitch,
                            compile_program(part, setting)};
    const int64_t flops = element_count(shape_) * (1 + std::ssize(part.body));
    Step step =
        machine_.step("columns", kernel.task_count(), flops / 4, kernel.plan.bytes(), kernel);
    step.flops = flops;
    binder_.add(std::move(step));
    if (pieces > 1) binder_.add(join_pieces(machine_, kind, partials, totals));
    places_[node->id] = totals;
  }

  void store(bool wide) {
    std::vector<Value> results = fusion_.stores;
    std::erase_if(results, [&](Value value) { return is_wide(value) != wide; });
    if (results.empty()) return;
    const Fusion part = part_for(results, wide);
    ProgramSetting setting = setting_for(part);
    for (const Value value : results) setting.stores.push_back(binder_.write(value, order_));
    setting.in_place = binder_.writes_in_place();
    binder_.add(program_step(machine_, "columns", compile_program(part, setting),
                             element_count(setting.stores[0].shape())));
  }

  const Machine& machine_;
  Binder& binder_;
  const Fusion& fusion_;
  Extents shape_;
  Axes order_;
  std::map<int, Place> places_;  // Of the loads and of the reductions so far, by id.
};

}  // namespace

bool bind_columns(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const auto reduction = std::ranges::find_if(fusion.body, &Value::as<Reduce>);
  if (reduction == fusion.body.end()) return false;
  Extents shape = evaluate(fusion.shape, binder.bindings());
  const Dim& length = reduction->operand(0).dim(-1);
  shape[shape.size() - 1] = length.evaluate(binder.bindings());
  const auto suits = [&](Value node) {
    if (const auto* op = node.as<Reduce>())
      return op->kind != Reduction::product && node.dtype() == DType::f32 &&
             node.operand(0).dim(-1) == length;
    return (node->op.flags().elementwise || node.as<Broadcast>()) &&
           (!is_wide(node) || node.dim(-1) == length);
  };
  if (element_count(shape) < kFewestElements || shape.back() == 1 ||
      !std::ranges::all_of(fusion.body, suits))
    return false;

  // Every load of the whole shape must be consecutive along one other axis.
  Axes order;
  for (const Value load : fusion.loads) {
    const Place place = binder.locate(load);
    if (place.shape() != shape || place.distinct_count() < element_count(shape)) continue;
    order = memory_order(shape, place.strides());
    const auto column =
        std::find_if(order.rbegin(), order.rend(), [&](int axis) { return shape[axis] > 1; });
    const int across = *column;
    const int last = static_cast<int>(shape.size()) - 1;
    if (across == last || place.strides()[across] != 1 || shape[across] < kFewestColumns)
      return false;
    for (const int axis : {last, across}) {
      const auto at = std::find(order.begin(), order.end(), axis);
      std::rotate(at, at + 1, order.end());
    }
  }
  if (order.empty()) return false;
  ColumnPasses(binding, shape, order).bind();
  return true;
}

}  // namespace pippin::cpu
