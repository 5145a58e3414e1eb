// How a program moves the places that are too large to be in L2, and that it walks straight
// through.

#include <algorithm>

#include "base/memory.h"
#include "devices/cpu/tile_program.h"

namespace pippin::cpu {
namespace {

using Instruction = TileProgram::Instruction;

constexpr int64_t kLargePlace = 512 << 10;
constexpr int64_t kLargestTile = 16 << 10;
/// How far ahead a chain that is alone fetches, in bytes: about twice what memory delivers in one
/// latency.
constexpr int64_t kAhead = 2 << 10;
/// Such a chain keeps nothing for a tile, so it takes long ones, and is set up less often.
constexpr int64_t kLongTile = 16 << 10;
/// A program that moves more than this has pushed its first results out of a usual last-level cache
/// by the time that it ends.
constexpr int64_t kBeyondCaches = 40 << 20;

/// The chain that does most of a program's work, if there is one.
Instruction* main_chain(TileProgram& program) {
  int64_t ops = 0;
  for (const Instruction& instruction : program.instructions) ops += instruction.op_count;
  const auto found = std::ranges::max_element(program.instructions, {}, &Instruction::op_count);
  return !found->links.empty() && 2 * found->op_count > ops ? &*found : nullptr;
}

/// Spreads prefetches evenly among the links.
void add_prefetches(std::vector<Link>& links, std::span<const Slot> slots) {
  const int64_t count = std::ssize(links);
  for (int64_t i = std::ssize(slots); i-- > 0;) {
    links.insert(links.begin() + i * count / std::ssize(slots), {Link::Code::prefetch, slots[i]});
  }
}

/// Makes a chain write one place straight to memory, which spares it reading those lines first. Its
/// later links read a copy in scratch. Returns false if the chain only reads the place.
bool bypass_caches(TileProgram& program, std::vector<Link>& links, int base) {
  const auto touches = [&](const Link& link) { return link.operand.base == base; };
  const auto store = std::ranges::find_if(links, touches);
  if (store == links.end() || store->code != Link::Code::store) return false;
  store->code = Link::Code::stream;
  program.bypasses_caches = true;
  if (std::none_of(store + 1, links.end(), touches)) return true;

  const Slot copy{0, program.add_local(), 0, 1};
  for (auto link = store + 1; link != links.end(); ++link) {
    if (touches(*link)) *link = {link->code, copy, true};
  }
  links.insert(store + 1, {Link::Code::store, copy, true});
  return true;
}

}  // namespace

void plan_streams(TileProgram& program, std::span<const Place> places, bool by_rows) {
  if (program.instructions.empty()) return;
  Instruction* chain = main_chain(program);
  int64_t traffic = 0;
  for (const Place& place : places) traffic += place.distinct_count() * size_of(place.dtype);
  const bool may_bypass = !by_rows && program.instructions.size() == 1 && traffic > kBeyondCaches;

  std::vector<Slot> for_chain;
  for (size_t i = 0; i < places.size(); ++i) {
    const Space::Access& access = program.space.accesses[i];
    const int64_t width = by_rows ? places[i].shape().back() : program.tile_columns;
    const int64_t bytes = program.tile_rows * width * access.element_size;
    const bool is_straight =
        access.step() == 1 &&
        (access.pitch() == width || (program.tile_rows == 1 && width < program.space.columns));
    if (!is_straight || bytes > kLargestTile ||
        places[i].distinct_count() * access.element_size < kLargePlace)
      continue;
    const auto base = static_cast<int>(1 + i);
    if (chain && width == program.columns_of(*chain) && access.element_size == sizeof(float) &&
        (chain->every_row || program.tile_rows == 1)) {
      if (!may_bypass || !bypass_caches(program, chain->links, base))
        for_chain.push_back({base, program.instructions.size() == 1 ? kAhead : bytes, width, 1});
    } else {
      program.streams.push_back(
          {base, bytes, round_up(ceil_div(bytes, std::ssize(program.instructions)), kCacheLine)});
    }
  }
  if (for_chain.empty()) return;
  add_prefetches(chain->links, for_chain);
  if (program.instructions.size() == 1 && !by_rows && program.tile_rows == 1 &&
      program.streams.empty()) {
    program.tile_columns = std::min(program.space.columns, kLongTile);
  }
}

}  // namespace pippin::cpu
