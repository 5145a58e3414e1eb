// From a fusion to the instructions of a `TileProgram`.
//
// Each value is a block of the tile. One that is the same in every row, or along each row, is
// computed for one row or one column only, and then repeated by a pitch or a step of zero.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/memory.h"
#include "devices/cpu/loops.h"
#include "devices/cpu/tile_program.h"
#include "ops/ops.h"

namespace pippin::cpu {
namespace {

using Instruction = TileProgram::Instruction;

/// Elements in a tile: 4 KB of f32, so that a handful of values fit in L1 beside the streams.
constexpr int64_t kTileElements = 1024;
/// The width of a tile that is read down its columns and written along its rows, or the reverse.
constexpr int64_t kCrossedColumns = 32;

/// A value of the program. Its register, if it has one, is free once every copy of this is gone.
struct Operand {
  Slot slot;
  DType dtype;
  int64_t width;
  std::shared_ptr<void> hold{};

  Block block() const { return {nullptr, slot.pitch, slot.step}; }
  Operand columns(int64_t start, int64_t count, int64_t stride = 1) const {
    Operand part = *this;
    part.slot.offset += start * slot.step * size_of(dtype);
    part.slot.step = count == 1 ? 0 : slot.step * stride;
    part.width = count;
    return part;
  }
};

/// Emits instructions and hands out registers.
class Assembler {
 public:
  /// With `by_rows`, each value has a width of its own. Otherwise all have the tile's.
  Assembler(const KernelSet& kernels, TileProgram& program, bool by_rows)
      : kernels_(kernels), program_(program), by_rows_(by_rows) {
    const int64_t bases = 1 + std::ssize(program.space.accesses) + program.anchor_count;
    program.scratch_bytes = round_up(bases * int64_t{sizeof(void*)}, kCacheLine);
  }

  Operand access(size_t index, DType dtype, int64_t width) const {
    const Space::Access& access = program_.space.accesses[index];
    return Operand{{static_cast<int>(1 + index), 0, access.pitch(), access.step()}, dtype, width}
        .columns(0, width);
  }

  Operand anchor(size_t index) const {
    const auto base = static_cast<int>(1 + program_.space.accesses.size() + index);
    return Operand{{base, 0, program_.anchor_pitch, 1}, DType::f32, 0}.columns(
        0, program_.tile_columns);
  }

  /// Computes into `wanted` if there is one and it suits, and otherwise into a register.
  Operand elementwise(Loop loop, std::vector<Operand> in, DType dtype, int64_t width,
                      const Operand* wanted) {
    bool every_row = false;
    bool every_column = false;
    for (Operand& operand : in) {
      if (operand.slot.step != 0 && operand.slot.step != 1) operand = gathered(operand);
      every_row |= operand.slot.pitch != 0;
      every_column |= operand.slot.step != 0;
    }
    const Operand out = result(dtype, width, every_row, every_column, wanted);
    emit(loop, out, in, every_row, every_column ? width : 1);
    return out;
  }

  Operand reduce(Loop loop, Operand in, const Operand* wanted) {
    if (in.width > 1 && in.slot.step != 1) in = gathered(in);
    const bool every_row = in.slot.pitch != 0;
    const Operand out = result(in.dtype, 1, every_row, false, wanted);
    program_.instructions.push_back({loop, out.slot, {in.slot}, every_row, in.width, -1});
    return out;
  }

  Operand concatenate(std::span<const Operand> parts, int64_t width, const Operand* wanted) {
    const Operand out = wanted ? *wanted : result(parts[0].dtype, width, true, true, nullptr);
    int64_t start = 0;
    for (const Operand& part : parts) {
      copy(part, out.columns(start, part.width));
      start += part.width;
    }
    return out;
  }

  void copy(const Operand& from, const Operand& to) {
    if (to.width == 0 || (from.slot.base == to.slot.base && from.slot.offset == to.slot.offset))
      return;
    emit(copy_loop(kernels_, to.dtype, from.block(), to.block()), to, {&from, 1},
         to.slot.pitch != 0, to.width);
  }

 private:
  /// A copy whose step is 1.
  Operand gathered(const Operand& from) {
    Operand to = result(from.dtype, from.width, from.slot.pitch != 0, true, nullptr);
    copy(from, to);
    return to;
  }

  Operand result(DType dtype, int64_t width, bool every_row, bool every_column,
                 const Operand* wanted) {
    const bool suits = wanted && every_row == (wanted->slot.pitch != 0) &&
                       (width == 1 || (every_column && wanted->slot.step == 1));
    if (suits) return *wanted;

    const int64_t columns = every_column ? width : 1;
    const int64_t bytes =
        round_up((every_row ? program_.tile_rows : 1) * columns * size_of(dtype), kCacheLine);
    int64_t offset = program_.scratch_bytes;
    if (std::vector<int64_t>& free = free_[bytes]; free.empty()) {
      program_.scratch_bytes = checked_add(program_.scratch_bytes, bytes);
    } else {
      offset = free.back();
      free.pop_back();
    }
    std::shared_ptr<void> hold(nullptr,
                               [this, bytes, offset](void*) { free_[bytes].push_back(offset); });
    return {
        {0, offset, every_row ? columns : 0, columns > 1 ? 1 : 0}, dtype, width, std::move(hold)};
  }

  void emit(Loop loop, const Operand& out, std::span<const Operand> in, bool every_row,
            int64_t columns) {
    Instruction instruction{loop, out.slot, {}, every_row, columns, columns};
    if (!by_rows_ && columns > 1) instruction.columns = Instruction::kTileWidth;
    bool is_seamless = out.slot.pitch == columns && (columns == 1 || out.slot.step == 1);
    for (size_t i = 0; i < in.size(); ++i) {
      Slot& slot = instruction.in[i] = in[i].slot;
      // Down a single column, the pitch serves as the step.
      if (columns == 1) slot.step = slot.pitch == 0 && every_row ? 0 : 1;
      is_seamless &= slot.pitch == slot.step * columns;
    }
    if (columns == 1) instruction.out.step = 1;
    if (!is_seamless) instruction.seamless_columns = -1;
    program_.instructions.push_back(instruction);
  }

  const KernelSet& kernels_;
  TileProgram& program_;
  bool by_rows_;
  std::map<int64_t, std::vector<int64_t>> free_;  // The offsets of free registers, by size.
};

Loop elementwise_loop(const KernelSet& kernels, Value node) {
  const DType from = node.operand(0).dtype();
  if (const auto* op = node.as<Apply>()) return apply_loop(kernels, op->fn, from);
  if (const auto* op = node.as<Mark>()) return mark_loop(kernels, op->as);
  return node.as<Select>() ? select_loop(kernels, node.dtype())
                           : cast_loop(kernels, from, node.dtype());
}

/// Walks a fusion's body.
class Translator {
 public:
  Translator(const Fusion& fusion, const ProgramSetting& setting, TileProgram& program)
      : fusion_(fusion),
        setting_(setting),
        program_(program),
        assembler_(setting.kernels, program, fusion.by_rows) {}

  void run() {
    size_t access = 0;
    for (const Value load : fusion_.loads)
      values_[load->id] = assembler_.access(access++, load.dtype(), width_of(load));
    for (const Value store : fusion_.stores) {
      targets_[store->id] = setting_.stores.empty()
                                ? assembler_.anchor(0)
                                : assembler_.access(access++, store.dtype(), width_of(store));
    }
    for (size_t i = 0; i < fusion_.anchors.size(); ++i)
      values_[fusion_.anchors[i]->id] = assembler_.anchor(i);

    std::unordered_map<int, Value> first_user;
    std::unordered_map<int, Value> last_user;
    for (const Value node : fusion_.body) {
      for (const Value operand : node->operands) {
        first_user.try_emplace(operand->id, node);
        last_user[operand->id] = node;
      }
    }
    for (const Value node : fusion_.body) {
      values_[node->id] = translate(node);
      if (const auto* op = node.as<Apply>(); op && node.dtype() == DType::f32) {
        const Value user = last_user[node->id];
        program_.instructions.back().fn = op->fn;
        program_.instructions.back().is_used_once =
            user.as<Apply>() && user == first_user[node->id] && !targets_.contains(node->id);
      }
      for (const Value operand : node->operands) {
        if (last_user[operand->id] == node && !targets_.contains(operand->id))
          values_.erase(operand->id);
      }
    }
    for (const Value store : fusion_.stores)
      assembler_.copy(values_.at(store->id), targets_.at(store->id));
  }

 private:
  int64_t width_of(Value value) const {
    if (!fusion_.by_rows) return program_.tile_columns;
    return value.rank() == 0 ? 1 : value.shape().back().evaluate(setting_.bindings);
  }

  Operand translate(Value node) {
    std::vector<Operand> in;
    for (const Value operand : node->operands) in.push_back(values_.at(operand->id));
    const int64_t width = width_of(node);
    const auto target = targets_.find(node->id);
    const Operand* wanted =
        target == targets_.end() || setting_.in_place ? nullptr : &target->second;
    const KernelSet& kernels = setting_.kernels;
    const DType dtype = node.dtype();

    if (node.as<Broadcast>()) return {in[0].slot, dtype, width, in[0].hold};
    if (const auto* op = node.as<Slice>()) {
      return in[0].columns(width == 0 ? 0 : op->start.evaluate(setting_.bindings), width, op->step);
    }
    if (node.as<Concat>()) return assembler_.concatenate(in, width, wanted);
    if (const auto* op = node.as<Reduce>())
      return assembler_.reduce(reduce_loop(kernels, op->kind, dtype), in[0], wanted);
    return assembler_.elementwise(elementwise_loop(kernels, node), std::move(in), dtype, width,
                                  wanted);
  }

  const Fusion& fusion_;
  const ProgramSetting& setting_;
  TileProgram& program_;
  Assembler assembler_;  // Before the operands, which hand their registers back to it.
  std::unordered_map<int, Operand> values_;
  std::unordered_map<int, Operand> targets_;
};

/// Whether some place is contiguous down the columns rather than along the rows.
bool is_crossed(const Space& space) {
  return std::any_of(space.accesses.begin(), space.accesses.end(), [](const Space::Access& access) {
    return access.pitch() == 1 && access.step() != 0 && access.step() != 1;
  });
}

/// A program with no instructions yet, whose tiles may be cut anywhere.
TileProgram pointwise_tiling(Space space, int64_t widest) {
  const int64_t columns =
      std::clamp<int64_t>(space.columns, 1, is_crossed(space) ? kCrossedColumns : widest);
  const int64_t rows = std::clamp<int64_t>(space.row_shape.back(), 1, kTileElements / columns);
  return {std::move(space), rows, columns};
}

/// If a place is strided along the columns, puts the axis that it is contiguous along next to them.
Axes with_crossing_rows(Axes order, std::span<const Place> places) {
  const auto moves = [&](int axis) { return places[0].shape()[axis] > 1; };
  const auto column = std::find_if(order.rbegin(), order.rend(), moves);
  for (const Place& place : places) {
    if (column == order.rend() || std::abs(place.strides()[*column]) <= 1) continue;
    const auto row = std::find_if(column + 1, order.rend(), [&](int axis) {
      return moves(axis) && place.strides()[axis] == 1;
    });
    if (row == order.rend()) continue;
    std::rotate(column + 1, row, row + 1);
    break;
  }
  return order;
}

Space space_of(const Extents& shape, std::vector<Place> places, const Axes& order,
               bool merge_columns) {
  for (Place& place : places) place = place.transposed(order);
  return {permuted(shape, order), places, merge_columns};
}

}  // namespace

TileProgram compile_program(const Fusion& fusion, const ProgramSetting& setting) {
  Extents shape = evaluate(fusion.shape, setting.bindings);
  std::vector<Place> places;
  int64_t widest = 1;
  for (const auto* list : {&setting.loads, &setting.stores}) {
    for (const Place& place : *list) {
      if (fusion.by_rows)
        shape[shape.size() - 1] = place.shape().empty() ? 1 : place.shape().back();
      widest = std::max(widest, shape.empty() ? 1 : shape.back());
      places.push_back(broadcast_place(place, shape));
    }
  }

  TileProgram program = [&] {
    if (fusion.by_rows) {
      // The space has one column, which stands for whole rows.
      shape[shape.size() - 1] = 1;
      Space space = space_of(shape, places, setting.order, false);
      const int64_t fewest = is_crossed(space) ? kMaxLanes : 1;  // A cache line of each column.
      const int64_t rows =
          std::min(space.row_shape.back(), std::max(2 * kTileElements / widest, fewest));
      return TileProgram{std::move(space), rows, 1};
    }
    if (!fusion.anchors.empty()) {
      return pointwise_tiling(space_of(shape, places, setting.order, false),
                              std::min(kTileElements, setting.anchor_pitch));
    }
    return pointwise_tiling(
        space_of(shape, places, with_crossing_rows(setting.order, places), true), kTileElements);
  }();
  program.anchor_count = static_cast<int>(fusion.anchors.size());
  program.anchor_pitch = setting.anchor_pitch;
  program.anchor_spacing = setting.anchor_spacing;
  Translator(fusion, setting, program).run();
  program.run_chain = setting.kernels.chain;
  form_chains(program);
  if (fusion.anchors.empty()) plan_streams(program, places, fusion.by_rows);
  return program;
}

TileProgram compile_copy(const KernelSet& kernels, const Place& from, const Place& to) {
  const std::vector<Place> places = {from, to};
  const Axes order = with_crossing_rows(memory_order(to.shape(), to.strides()), places);
  TileProgram program = pointwise_tiling(space_of(to.shape(), places, order, true), kTileElements);
  Assembler assembler(kernels, program, false);
  assembler.copy(assembler.access(0, to.dtype, program.tile_columns),
                 assembler.access(1, to.dtype, program.tile_columns));
  return program;
}

}  // namespace pippin::cpu
