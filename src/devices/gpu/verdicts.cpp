#include "devices/gpu/verdicts.h"

#include <cmath>

#include "base/log.h"
#include "pippin/model.h"
#include "runtime/disk_cache.h"

namespace pippin::gpu {
namespace {

constexpr size_t kMaxVerdicts = 4096;
constexpr int kMaxRoutines = 8;
/// A verdict is this, or how many routines the library prefers to the winner.
constexpr int kGenerated = -1;
/// A runner-up has to be clearly faster, so that noise seldom overrules the library.
constexpr double kMargin = 0.98;

/// New arena memory, with the strides and the alignment of `like`.
Place stand_in(ScriptWriter& writer, const Operand& like) {
  const Range span = reach(like.shape, like.strides);
  const int64_t size = size_of(like.dtype);
  const int64_t offset = (round_up(-span.begin * size, 16) + like.alignment % 16) / size;
  const Place memory = writer.binder.allocate(like.dtype, {offset + span.end}, {0});
  return {memory.buffer, like.dtype, {like.shape, like.strides, offset}};
}

int verdict_on(const Contest& contest, const std::vector<Operand>& operands,
               const Verdicts::Stopwatch& stopwatch) {
  const auto seconds_for = [&](const std::shared_ptr<const Routine>& routine) {
    try {
      return stopwatch([&](ScriptWriter& writer) {
        std::vector<Place> tensors;
        for (const Operand& operand : operands) tensors.push_back(stand_in(writer, operand));
        contest.write(writer, tensors, routine);
      });
    } catch (const Error& error) {  // It may need more memory than there is.
      log_line("measure", text("{}: {}", contest.routine->contest(), error.message()));
      return HUGE_VAL;
    }
  };
  std::vector<double> seconds{seconds_for(contest.routine)};
  if (seconds[0] == HUGE_VAL) return 0;
  int best = 0;
  for (auto routine = contest.routine; contest.is_lasting && seconds.size() < kMaxRoutines;) {
    routine = routine->runner_up();
    if (!routine) break;
    seconds.push_back(seconds_for(routine));
    if (seconds.back() < kMargin * seconds[best]) best = static_cast<int>(seconds.size()) - 1;
  }
  std::vector<std::string> times;
  for (const double time : seconds) times.push_back(text("{:.3g} s", time));
  double generated = HUGE_VAL;
  if (contest.routine->may_lose_to_generated()) {
    generated = seconds_for(nullptr);
    times.push_back(text("and {:.3g} s by a generated kernel", generated));
  }
  log_line("measure", text("{}: {}", contest.routine->contest(), joined(times, ", ")));
  return seconds[best] <= generated ? best : kGenerated;
}

int stored_or_measured(const std::string& key, const std::function<int()>& measure) {
  const DiskCache cache;
  std::optional<std::string> stored = cache.find({key});
  if (!stored) {
    const std::string measured = std::to_string(measure());
    stored = cache.find({key});  // Another process may have been quicker, and is using its own.
    if (!stored) cache.store({key}, stored.emplace(measured));
  }
  return std::atoi(stored->c_str());
}

}  // namespace

std::shared_ptr<const Routine> Verdicts::winner(const Contest& contest, const ScriptWriter& writer,
                                                const Stopwatch& stopwatch) const {
  const Description& device = writer.driver.description();
  std::string key =
      text("the best of {} for {} on {} ({}), version {}", contest.is_lasting ? kMaxRoutines : 1,
           contest.routine->contest(), device.product, device.compiler, version());
  std::vector<Operand> operands;
  for (const Place& tensor : contest.tensors) {
    key += ", " + operands.emplace_back(writer.operand(tensor)).description();
  }

  const std::lock_guard lock(mutex_);
  if (!known_.contains(key)) {
    if (known_.size() == kMaxVerdicts) known_.clear();
    known_.emplace(
        key, stored_or_measured(key, [&] { return verdict_on(contest, operands, stopwatch); }));
  }
  const int verdict = known_.at(key);
  if (verdict == kGenerated) return nullptr;
  std::shared_ptr<const Routine> routine = contest.routine;
  for (int rank = 0; routine && rank < verdict; ++rank) routine = routine->runner_up();
  return routine ? routine : contest.routine;
}

}  // namespace pippin::gpu
