#include "devices/gpu/script.h"

#include <numeric>

#include "devices/gpu/space.h"
#include "ops/random.h"

namespace pippin::gpu {
namespace {

constexpr int64_t kWordBytes = sizeof(int64_t);
constexpr int64_t kWidestAccess = 16;

}  // namespace

Words& Words::operator<<(int64_t value) {
  values.push_back(value);
  return *this;
}

Words& Words::operator<<(const Extents& list) {
  values.insert(values.end(), list.begin(), list.end());
  return *this;
}

Words& Words::operator<<(Address address) {
  addresses.emplace_back(values.size(), address);
  return *this << 0;
}

Words& Words::operator<<(const Words& more) {
  for (const auto& [word, address] : more.addresses) {
    addresses.emplace_back(values.size() + word, address);
  }
  values.insert(values.end(), more.values.begin(), more.values.end());
  return *this;
}

ScriptWriter::ScriptWriter(const Driver& driver, const Dataflow& flow, const Call& call,
                           Entry copier, Script& script, Runner runner)
    : driver(driver),
      binder(flow, call, std::bind_front(&ScriptWriter::copy_step, this)),
      call_(call),
      copier_(copier),
      script_(script),
      runner_(std::move(runner)) {}

void ScriptWriter::begin(const Fusion& fusion, const KernelInfo& kernel) {
  kernel_ = &kernel;
  binder.begin(fusion, kernel.origins);
}

Step ScriptWriter::step_for(std::string_view name, Command command, int64_t flops) {
  command.origins = kernel_ ? &kernel_->origins : nullptr;
  script_.commands.push_back(std::move(command));
  return {.kernel = name, .run = runner_(script_.commands.size() - 1), .flops = flops};
}

Command ScriptWriter::launch_of(Entry kernel, int64_t groups, Words words) {
  check(words.values.size() == kernel.words, "a kernel takes {} words, but was bound with {}",
        kernel.words, words.values.size());
  check(groups <= INT32_MAX, "the result is too large for a GPU");
  if (kernel.words > kMaxWords) {
    const Address spilled = in_table(DType::i64, {0});
    script_.table << words;
    (words = {}) << spilled;
  }
  return {std::move(words), kernel.index, groups};
}

void ScriptWriter::launch_groups(Entry kernel, int64_t groups, Words words, int64_t flops) {
  if (groups == 0) return;
  binder.add(step_for(kernel_->name, launch_of(kernel, groups, std::move(words)), flops));
}

void ScriptWriter::call(std::shared_ptr<const Routine> routine, std::span<const Place> tensors,
                        int64_t flops) {
  Words words;
  for (const Place& tensor : tensors) words << tensor;
  words << binder.allocate(DType::u8, {routine->scratch_bytes() + kScratchAlignment}, {0});
  binder.add(
      step_for(kernel_->name, {.words = std::move(words), .routine = std::move(routine)}, flops));
}

void ScriptWriter::settle(const Contest& contest) {
  const bool is_open = contest.routine && !contest.routine->contest().empty() &&
                       (contest.is_lasting || contest.routine->may_lose_to_generated());
  contest.write(*this, contest.tensors, is_open ? referee(contest) : contest.routine);
}

/// Adds zeros to the table.
Place ScriptWriter::in_table(DType dtype, const Extents& shape) {
  std::vector<int64_t>& words = script_.table.values;
  Place place{Script::kTable, dtype, Layout::dense(shape)};
  place.layout.offset = std::ssize(words) * kWordBytes / size_of(dtype);
  words.resize(words.size() + ceil_div(place.byte_count(), kWordBytes));
  return place;
}

Address ScriptWriter::status(std::function<void(int64_t)> raise) {
  script_.statuses.push_back({script_.table.values.size(), std::move(raise), &kernel_->origins});
  return in_table(DType::i64, {2});
}

void ScriptWriter::evaluate_on_host(Value node) {
  const size_t word = script_.table.values.size();
  const Place from = in_table(node.dtype(), binder.shape_of(node));
  const Place to = binder.write(node, all_axes(node.rank()));
  if (to.byte_count() == 0) return;
  if (node.as<FreshKey>()) script_.fresh_keys.push_back(word);
  node->op.evaluate({{}, {&script_.table.values[word], from.dtype, from.shape()}, call_.bindings});
  binder.add(copy_step(from, to));
}

int64_t ScriptWriter::alignment(const Place& place) const {
  const auto buffer = static_cast<size_t>(place.buffer);
  const size_t inputs = call_.inputs.size();
  const void* base = buffer < inputs                          ? call_.inputs[buffer].data
                     : buffer < inputs + call_.outputs.size() ? call_.outputs[buffer - inputs].data
                                                              : nullptr;
  return std::gcd(reinterpret_cast<intptr_t>(base) + Address(place).bytes, kWidestAccess);
}

/// Moves the widest units that the layouts allow.
Step ScriptWriter::copy_step(const Place& from, const Place& to) {
  const int64_t size = size_of(to.dtype);
  const Axes order = memory_order(to.shape(), to.strides());
  Space space(permuted(to.shape(), order), {from.transposed(order), to.transposed(order)});
  int64_t unit = size;
  if (space.strides[0][0] == 1 && space.strides[1][0] == 1) {
    unit = std::gcd(std::gcd(alignment(from), alignment(to)), space.sizes[0] * size);
    for (const Extents& strides : space.strides) {
      for (const int64_t stride : trailing(strides, 1)) unit = std::gcd(unit, stride * size);
    }
  }
  space.pack(unit / size);
  for (Extents& strides : space.strides) {
    for (int64_t& stride : strides) stride *= size;
  }
  const Words words = space.words(kMaxRank) << unit;
  return step_for("copy", launch_of(copier_, ceil_div(space.count(), kThreads), words), 0);
}

Entry add_copier(Unit& unit) {
  constexpr std::string_view kText = R"(
    typedef i64 Index;
    if (ITEM >= p.count) return;
    LOCATE(ITEM);
    GLOBAL const u8* const from = PLACE(u8, 0);
    GLOBAL u8* const to = PLACE(u8, 1);
    if (p.unit == 16) *(GLOBAL u32x4*)to = *(GLOBAL const u32x4*)from;
    else if (p.unit == 8) *(GLOBAL u64*)to = *(GLOBAL const u64*)from;
    else if (p.unit == 4) *(GLOBAL u32*)to = *(GLOBAL const u32*)from;
    else if (p.unit == 2) *(GLOBAL u16*)to = *(GLOBAL const u16*)from;
    else *to = *from;
  )";
  return unit.add("copy", Space::fields(kMaxRank, 2) + ", unit", std::string(kText),
                  Unit::Scope::common);
}

}  // namespace pippin::gpu
