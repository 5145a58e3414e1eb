#include "devices/gpu/verdicts.h"

#include "base/log.h"
#include "pippin/model.h"
#include "runtime/disk_cache.h"

namespace pippin::gpu {
namespace {

constexpr size_t kMaxVerdicts = 4096;
constexpr std::string_view kLibrary = "the library";
constexpr std::string_view kGenerated = "the generated kernel";

/// New arena memory, with the strides and the alignment of `like`.
Place stand_in(ScriptWriter& writer, const Operand& like) {
  const Range span = reach(like.shape, like.strides);
  const int64_t size = size_of(like.dtype);
  const int64_t offset = (round_up(-span.begin * size, 16) + like.alignment % 16) / size;
  const Place memory = writer.binder.allocate(like.dtype, {offset + span.end}, {0});
  return {memory.buffer, like.dtype, {like.shape, like.strides, offset}};
}

std::string_view winner_of(const Contest& contest, const std::vector<Operand>& operands,
                           const Verdicts::Stopwatch& stopwatch) {
  const auto seconds_for = [&](const Way& way) {
    return stopwatch([&](ScriptWriter& writer) {
      std::vector<Place> tensors;
      for (const Operand& operand : operands) tensors.push_back(stand_in(writer, operand));
      way(writer, tensors);
    });
  };
  const double library = seconds_for(contest.library);
  const double generated = seconds_for(contest.generated);
  log_line("measure", text("{}: {:.3g} s, and {:.3g} s by a generated kernel", contest.name,
                           library, generated));
  return library <= generated ? kLibrary : kGenerated;
}

}  // namespace

bool Verdicts::library_wins(const Contest& contest, const ScriptWriter& writer,
                            const Stopwatch& stopwatch) const {
  const Description& device = writer.driver.description();
  std::string key =
      text("{} on {} ({}), version {}", contest.name, device.product, device.compiler, version());
  std::vector<Operand> operands;
  for (const Place& tensor : contest.tensors) {
    key += ", " + operands.emplace_back(writer.operand(tensor)).description();
  }

  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (known_.size() == kMaxVerdicts) known_.clear();
  const DiskCache cache;
  std::optional<std::string> winner = cache.find({key});
  if (!winner) {
    const std::string_view measured = winner_of(contest, operands, stopwatch);
    winner = cache.find({key});  // Another process may have been quicker, and is using its own.
    if (!winner) cache.store({key}, winner.emplace(measured));
  }
  return known_[key] = *winner == kLibrary;
}

}  // namespace pippin::gpu
