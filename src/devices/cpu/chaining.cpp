// Turns each run of cheap instructions into one chain.

#include <algorithm>
#include <map>

#include "devices/cpu/tile_program.h"

namespace pippin::cpu {
namespace {

using Code = Link::Code;
using Instruction = TileProgram::Instruction;

/// An op takes up to three links, and each of its three places may add another.
constexpr int64_t kLongestChainRun = 32;
static_assert(6 * kLongestChainRun <= kMostLinks);

constexpr Code kNone = Code::load;

/// The codes for the accumulator as the first operand, and as the second.
struct Codes {
  Code first;
  Code second = kNone;
};

Codes codes_of(Fn fn) {
  switch (fn) {
    case Fn::add: return {Code::add, Code::add};
    case Fn::mul: return {Code::mul, Code::mul};
    case Fn::sub: return {Code::a_minus_b, Code::b_minus_a};
    case Fn::div: return {Code::a_over_b, Code::b_over_a};
    case Fn::min: return {Code::min};  // Of two zeros, these two give the second.
    case Fn::max: return {Code::max};
    case Fn::neg: return {Code::neg};
    case Fn::sqrt: return {Code::sqrt};
    default: return {kNone};
  }
}

std::span<const Slot> operands_of(const Instruction& instruction) {
  return std::span(instruction.in).first(info(instruction.fn.value()).arity);
}

class Chainer {
 public:
  explicit Chainer(TileProgram& program) : program_(program) {}

  void run() {
    std::vector<Instruction> merged;
    const std::span<const Instruction> all = program_.instructions;
    for (size_t first = 0, end = 0; first < all.size(); first = end) {
      for (end = first + 1;
           end < all.size() && may_join(all.subspan(first, end - first), all[end]);)
        ++end;
      const auto run = all.subspan(first, end - first);
      Instruction& instruction = merged.emplace_back(run[0]);
      if (run.size() == 1) continue;
      instruction.links = links_of(run);
      instruction.op_count = std::ssize(run);
    }
    program_.instructions = std::move(merged);
    if (program_.instructions.size() == 1) shrink_registers(program_.instructions[0].links);
  }

 private:
  /// For a chain that is the whole program.
  void shrink_registers(std::vector<Link>& links) {
    std::map<int64_t, int64_t> offsets;
    for (Link& link : links) {
      if (link.operand.base != 0 || link.operand.step == 0) continue;
      const auto [found, is_new] = offsets.try_emplace(link.operand.offset);
      if (is_new) found->second = program_.add_local();
      link.operand.offset = found->second;
      link.is_local = true;
    }
  }

  int64_t rows_of(const Instruction& instruction) const {
    return instruction.every_row ? program_.tile_rows : 1;
  }

  bool is_cheap(const Instruction& instruction) const {
    const int64_t columns = program_.columns_of(instruction);
    const int64_t length =
        columns == instruction.seamless_columns ? rows_of(instruction) * columns : columns;
    return instruction.fn && codes_of(*instruction.fn).first != kNone && columns > 1 &&
           length % kChainColumns == 0;
  }

  /// A chain does all of its ops on a few columns before the next few. So an op may touch what
  /// another writes only element for element. Only registers can be seen in two ways.
  bool clashes(const Slot& written, const Slot& other, const Instruction& shape) const {
    const auto end_of = [&](const Slot& slot) {
      const int64_t last =
          (rows_of(shape) - 1) * slot.pitch + (program_.columns_of(shape) - 1) * slot.step;
      return slot.offset + (last + 1) * int64_t{sizeof(float)};
    };
    return written.base == other.base && written != other && written.offset < end_of(other) &&
           other.offset < end_of(written);
  }

  bool may_join(std::span<const Instruction> run, const Instruction& next) const {
    const auto is_hurt_by = [&](const Instruction& reader, const Instruction& writer) {
      const auto clash = [&](const Slot& slot) { return clashes(writer.out, slot, next); };
      return clash(reader.out) || std::ranges::any_of(operands_of(reader), clash);
    };
    const Instruction& first = run[0];
    return std::ssize(run) < kLongestChainRun && is_cheap(first) && is_cheap(next) &&
           first.every_row == next.every_row && first.columns == next.columns &&
           first.seamless_columns == next.seamless_columns &&
           std::ranges::none_of(
               run,
               [&](const Instruction& earlier) {
                 return is_hurt_by(earlier, next) || is_hurt_by(next, earlier);
               });
  }

  static std::vector<Link> links_of(std::span<const Instruction> run) {
    std::vector<Link> links;
    const Instruction* last = nullptr;
    for (const Instruction& instruction : run) {
      const auto [as_first, as_second] = codes_of(instruction.fn.value());
      const std::span<const Slot> in = operands_of(instruction);
      const bool has_first = last && in.front() == last->out;
      const bool has_second = last && in.back() == last->out;

      Link link{as_first, in.back()};
      bool needs_store = false;
      if (in.size() == 1 || (as_first == Code::mul && in.front() == in.back())) {
        link = {in.size() == 1 ? as_first : Code::square, {}};
      } else {
        needs_store = has_second && (has_first || as_second == kNone);
        if (has_second && !needs_store) link = {as_second, in.front()};
      }
      const bool continues = has_first || (has_second && !needs_store);
      if (continues && !needs_store && last->is_used_once) links.pop_back();  // Its store.
      if (!continues) links.push_back({Code::load, in.front()});
      links.push_back(link);
      links.push_back({Code::store, instruction.out});
      last = &instruction;
    }
    return links;
  }

  TileProgram& program_;
};

}  // namespace

void form_chains(TileProgram& program) { Chainer(program).run(); }

}  // namespace pippin::cpu
