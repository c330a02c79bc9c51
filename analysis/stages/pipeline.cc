#include "analysis/stages/pipeline.h"

#include <algorithm>

#include "analysis/stages/found_stages.h"
#include "analysis/stages/given_stages.h"
#include "analysis/stages/verdict.h"
#include "base/clock.h"

namespace stepscope {
namespace {

constexpr int64_t kTallyNs = 60 * kSecond;
constexpr size_t kMaxCells = 50'000;
// Queues fill first, and items are counted only from the second second on.
constexpr int64_t kSoonestVerdictNs = 3 * kSecond;
constexpr int64_t kShortestLaterTallyNs = 20 * kSecond;
constexpr int64_t kPatienceNs = 30 * kSecond;
// The threads that are there at the attach all get about that time as their start.
constexpr int64_t kEnrolmentNs = 5 * kMillisecond;

std::vector<StageGroup> StagesIn(const StageEvidence& evidence) {
  std::vector<StageGroup> given = GivenStages(evidence);
  return given.empty() ? FindStages(evidence) : given;
}

}  // namespace

void Pipeline::Add(const v1::Batch& batch, const ThreadHistory& history,
                   CodePaths::Reader& stacks) {
  if (since_ns_ == 0) since_ns_ = now_ns_ = batch.run().start_unix_ns();
  if (now_ns_ - since_ns_ >= kTallyNs || tally_.cells.size() >= kMaxCells) {
    if (v1::Finding verdict = Judge(); !verdict.stages().empty()) earlier_ = std::move(verdict);
    tally_.Restart();
    since_ns_ = now_ns_;
  }
  run_ = batch.run();
  now_ns_ = std::max(now_ns_, batch.sealed_unix_ns());
  for (const v1::Thread& thread : batch.threads())
    attached_ns_ = std::min(attached_ns_, thread.start_unix_ns());
  tally_.Add(batch, history, stacks);
}

v1::Finding Pipeline::Judge() const {
  const StageSamples samples(tally_, paths_);
  const StageEvidence evidence{run_, tally_, paths_, samples};
  const std::vector<StageGroup> groups = StagesIn(evidence);
  const auto is_new = [&](int32_t tid) {
    const ThreadInfo& thread = tally_.threads.at(tid);
    return thread != nullptr &&
           thread->start_unix_ns() - kEnrolmentNs > std::max(attached_ns_, since_ns_);
  };
  return JudgeStages(groups, evidence, std::ranges::all_of(groups, [&](const StageGroup& group) {
                       return group.samples.empty() || group.samples[0]->meaning->on_event_loop ||
                              std::ranges::all_of(group.tids, is_new);
                     }));
}

std::optional<v1::Finding> Pipeline::Verdict(bool has_ended) const {
  v1::Finding verdict = Judge();
  if (earlier_ && verdict.total_ns() < kShortestLaterTallyNs) return earlier_;
  if (!has_ended && verdict.total_ns() < kSoonestVerdictNs &&
      now_ns_ - run_.start_unix_ns() < kPatienceNs)
    return std::nullopt;
  return verdict;
}

std::vector<CountingPlace> Pipeline::PlacesToCount() const {
  const StageSamples samples(tally_, paths_);
  std::vector<StageGroup> groups = StagesIn({run_, tally_, paths_, samples});
  // Debug registers are few, so they go to the busiest first.
  const auto work = [](const StageGroup& group) {
    return group.Sum([](const StageSample& sample) { return !sample.is_idle(); }).ns;
  };
  std::ranges::stable_sort(groups, std::greater(), work);
  std::vector<CountingPlace> places;
  for (const StageGroup& group : groups) {
    if (std::optional<CountingPlace> place = PlaceToCount(group, paths_))
      places.push_back(*std::move(place));
  }
  return places;
}

}  // namespace stepscope
