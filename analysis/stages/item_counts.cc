#include "analysis/stages/item_counts.h"

#include <ranges>

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

constexpr double kNegligibleShare = 0.05;
// Beyond this, the exact steps may be just those that their watchpoints slowed.
constexpr double kMostSampledPerExact = 2;

// Its waits for an item often end without one, so the passes of its loop are not its items.
bool TimesOut(const StageGroup& group) {
  const auto waits = [&](bool only_unanswered) {
    return group
        .Sum([=](const StageSample& sample) {
          return sample.role == Role::kTake && sample.is_idle() &&
                 (!only_unanswered || sample.key.waker == 0);
        })
        .count;
  };
  return waits(true) > std::max<uint64_t>(waits(false) / 4, 3);
}

std::string CounterOf(const StageGroup& group, const CodePaths& paths) {
  const v1::Place& place = paths.function(group.anchor).place;
  return absl::StrCat(group.shares_threads ? "calls of " : "passes in ", place.function(), " (",
                      place.file(), ":", place.line(), ")");
}

}  // namespace

std::optional<CountingPlace> PlaceToCount(const StageGroup& group, const CodePaths& paths) {
  if (group.anchor == 0 || group.samples.empty() || group.samples[0]->meaning->on_event_loop)
    return std::nullopt;
  const CodePaths::Function& anchor = paths.function(group.anchor);
  CountingPlace wanted{CounterOf(group, paths), anchor.place, anchor.is_python};
  wanted.place.clear_line();
  if (group.shares_threads) return wanted;

  // The line that calls a stage's function is best. A queue may be polled, and work may have loops.
  enum Merit : uint8_t { kDispatch, kGive, kTake, kWork };
  std::map<Merit, std::map<uint32_t, double>> lines;
  const bool polls = TimesOut(group);
  for (const StageSample* sample : group.samples) {
    const int depth = sample->DepthOf(group.anchor);
    if (polls && sample->role == Role::kTake) continue;
    const bool calls_work = sample->DepthOf(group.function) > depth ||
                            (polls && std::ssize(sample->meaning->own) > depth + 1);
    const Merit merit = sample->role == Role::kGive   ? kGive
                        : sample->role == Role::kTake ? kTake
                        : calls_work                  ? kDispatch
                                                      : kWork;
    lines[merit][sample->meaning->own[depth].line] += sample->amount.ns;
  }
  if (lines.empty()) return std::nullopt;
  const auto& [merit, best] = *lines.begin();
  if (polls && merit == kWork) return std::nullopt;
  wanted.place.set_line(Heaviest(best).first);
  // A general worker may have a line for each kind of work, and its loop is common to all.
  wanted.around_line = !polls && (merit == kWork || group.function != group.anchor);
  if (wanted.place.line() == 0 || (merit == kWork && !wanted.is_python)) return std::nullopt;
  return wanted;
}

CountedItems ItemsOf(const StageGroup& group, const StageEvidence& evidence) {
  CountedItems counted;
  const StageTally& tally = evidence.tally;
  if (!group.series && group.anchor == 0) return counted;
  const bool by_thread = !group.series && !group.shares_threads;
  if (const auto steps = tally.steps.find(group.name); group.series && steps != tally.steps.end()) {
    for (const StageTally::Amount& amount : steps->second.exact | std::views::values)
      counted.items.Add(amount);
    const double negligible_ns = kNegligibleShare * counted.items.ns;
    counted.misses_steps = steps->second.sampled_ns > negligible_ns;
    if (steps->second.sampled_amid_ns > negligible_ns ||
        steps->second.sampled_ns > kMostSampledPerExact * counted.items.ns) {
      counted = {};
    }
  }
  const auto items = tally.items.find(group.series ? group.name : CounterOf(group, evidence.paths));
  if (items == tally.items.end()) return counted;
  counted = {.ordinal =
                 items->second.stopped ? std::nullopt : std::optional(items->second.ordinal)};
  for (const auto& [tid, amount] : items->second.by_thread) {
    if (!by_thread || group.tids.contains(tid)) counted.items.Add(amount);
  }
  return counted;
}

}  // namespace stepscope
