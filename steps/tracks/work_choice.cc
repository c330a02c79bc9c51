#include "steps/tracks/work_choice.h"

#include <utility>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

constexpr size_t kMaxCandidates = 128;
constexpr size_t kMaxHeldMarks = 8192;
// A candidate that has shown nothing for this long gives up its register, and holds no event back.
constexpr int64_t kHopefulNs = 5 * kSecond;
// A handler that has not been called for this long has a register only if no other wants it.
constexpr int64_t kActiveHandlerNs = 30 * kSecond;
constexpr int64_t kSweepIntervalNs = 200 * kMillisecond;
// Fewer say little of a mean.
constexpr int64_t kStepsToJudgeSpeed = 20;
// Of the looks of the busiest loop. A producer or a heartbeat beside it has far fewer.
constexpr double kShareOfBusiestLoop = 0.25;
// Two counts or times within this ratio are alike, although some steps are still open.
constexpr double kAboutAsMany = 1.75;

}  // namespace

bool WorkChoice::OnSeen(uint64_t key, const WorkSite& site, const TrackLook& look,
                        const ThreadId& thread, const std::vector<uint64_t>& outer,
                        absl::FunctionRef<Names()> names) {
  const int64_t time_ns = look.from.time_ns;
  auto found = candidates_.find(key);
  if (found == candidates_.end()) {
    if (candidates_.size() >= kMaxCandidates) {
      std::erase_if(candidates_, [&](const auto& entry) {
        return !entry.second.series && !IsHopeful(entry.second, time_ns);
      });
    }
    if (candidates_.size() >= kMaxCandidates) return false;
    found =
        candidates_.emplace(key, Candidate{site, names(), thread, outer, time_ns, time_ns}).first;
  }
  Candidate& one = found->second;
  if (!one.series) {
    one.site.serves |= site.serves;
    one.site.is_root |= site.is_root;
    one.thread = thread;
  }
  one.samples += look.kind == TrackLook::Kind::kSample ? 1 : 0;
  if (look.kind != TrackLook::Kind::kWakeUp) one.cpu_ns += Between(look.previous, look.from).cpu_ns;
  one.suspensions += site.suspends ? 1 : 0;
  one.sleeps += site.sleeps ? 1 : 0;
  if (site.suspends && one.is_loop()) one.active_ns = time_ns;
  return !one.is_refused;
}

bool WorkChoice::OnMark(uint64_t key, StepMark mark, int64_t length_ns) {
  const auto found = candidates_.find(key);
  if (found == candidates_.end() || found->second.is_refused) return false;
  Candidate& one = found->second;
  one.active_ns = std::max(one.active_ns, mark.at.time_ns);
  one.begun += mark.kind == StepMark::Kind::kBegin ? 1 : 0;
  one.begins_anew |= mark.kind == StepMark::Kind::kBegin && one.ended > 0;
  one.ended += length_ns >= 0 ? 1 : 0;
  one.length_ns += std::max<int64_t>(length_ns, 0);
  if (one.series) {
    mark.series = *one.series;
    output_(std::move(mark));
    return true;
  }
  // An end whose beginning has gone is passed over.
  if (one.marks.size() >= kMaxHeldMarks)
    one.marks.erase(one.marks.begin(), one.marks.begin() + kMaxHeldMarks / 2);

  one.marks.push_back(std::move(mark));
  return false;
}

bool WorkChoice::Any(absl::FunctionRef<bool(uint64_t, const Candidate&)> holds) const {
  return std::ranges::any_of(candidates_, [&](const auto& entry) {
    return !entry.second.is_refused && holds(entry.first, entry.second);
  });
}

bool WorkChoice::IsHopeful(const Candidate& one, int64_t now_ns) const {
  if (one.series || one.is_refused || now_ns - one.active_ns > kHopefulNs ||
      (!one.site.serves && one.suspensions == 0)) {
    return false;
  }
  return !Any([&](uint64_t key, const Candidate& other) {
    const bool is_at_work = other.series && now_ns - other.active_ns < Policy::kRecentNs;
    return is_at_work &&
           (one.LiesIn(key) || (!one.site.serves && !one.is_loop() && !Polls(other)) ||
            (one.site.is_root && !other.site.is_root));
  });
}

bool WorkChoice::Repeats(const Candidate& one, const Now& now) {
  return one.ended >= Policy::kFewestPasses - (now.HasWaited(one, Policy::kRecentNs) ? 1 : 0);
}

bool WorkChoice::Divides(const Candidate& inner, const Candidate& outer) {
  return (outer.is_loop() || !outer.begins_anew) &&
         static_cast<double>(inner.ended) >=
             Policy::kFewestInnerPasses * static_cast<double>(std::max<int64_t>(outer.begun, 1));
}

bool WorkChoice::Polls(const Candidate& one) {
  if (one.site.serves) return one.sleeps > 0 && 2 * one.sleeps >= one.ended;
  return one.sleeps == one.suspensions &&
         static_cast<double>(one.cpu_ns) <=
             Policy::kPollingCpuShare * static_cast<double>(one.length_ns);
}

// Whether each pass only starts or collects one of the tasks that run side by side.
bool WorkChoice::HandsOutWork(const Candidate& loop) const {
  return Any([&](uint64_t key, const Candidate& task) {
    const double tasks_in_a_pass =
        static_cast<double>(task.begun) / static_cast<double>(loop.begun + 1);
    return !task.is_loop() && !loop.LiesIn(key) && task.suspensions > 0 &&
           tasks_in_a_pass > 1 / kAboutAsMany &&
           tasks_in_a_pass<kAboutAsMany&& static_cast<double>(task.length_ns)> kAboutAsMany *
               static_cast<double>(loop.length_ns);
  });
}

bool WorkChoice::IsRequest(uint64_t key, const Candidate& one, const Now& now) const {
  const bool has_handlers = Any([](uint64_t, const Candidate& other) {
    return other.series && other.site.serves && !other.site.is_root && !other.site.is_library;
  });
  // Beside a framework's handlers, the job's own tasks are their parts or its housekeeping.
  if (one.site.is_root && (has_handlers || !now.HasWaited(one, Policy::kShortestOtherLoopNs)))
    return false;
  if (one.is_loop()) {
    const bool calls_end = Any([&](uint64_t outer, const Candidate& other) {
      return one.LiesIn(outer) && other.ended > 0;
    });
    return Repeats(one, now) && one.suspensions > 0 && !Polls(one) &&
           (one.site.is_root || (!calls_end && now.HasWaited(one, kHopefulNs)));
  }
  if (Any([&](uint64_t, const Candidate& loop) {
        return loop.LiesIn(key) && (loop.series || (one.site.is_root && loop.suspensions > 0));
      })) {
    return false;
  }
  return Repeats(one, now) || (has_handlers && !one.site.is_library && one.ended > 0);
}

bool WorkChoice::IsOwnLoop(uint64_t key, const Candidate& one, const Now& now) const {
  const auto stands_in_the_way = [&](uint64_t other_key, const Candidate& other) {
    if (other.LiesIn(key)) return other.is_loop() && (other.series || Divides(other, one));
    if (!one.LiesIn(other_key)) {
      const bool is_at_work = other_key != key && now.time_ns - other.active_ns < Policy::kRecentNs;
      if (Polls(one)) return is_at_work && other.ended > 0 && (!other.is_loop() || !Polls(other));
      return is_at_work && other.is_loop() && other.suspensions > 0 &&
             static_cast<double>(one.samples + one.suspensions) <
                 kShareOfBusiestLoop * static_cast<double>(other.samples + other.suspensions);
    }
    if (!now.HasWaited(one, Policy::kShortestOtherLoopNs)) return true;
    if (now.is_last && !Repeats(other, now)) return false;
    if (Divides(one, other)) return false;
    // Calls that have not ended say nothing against a loop that repeats in each.
    return other.is_loop() || one.ended < 2 * other.begun || other.ended >= Policy::kFewestPasses;
  };
  return Repeats(one, now) &&
         now.HasWaited(one, Polls(one) ? Policy::kRecentNs : Policy::kShortestOwnLoopNs) &&
         !Any(stands_in_the_way) && !HandsOutWork(one);
}

bool WorkChoice::IsOwnTask(uint64_t key, const Candidate& one, const Now& now) const {
  return Repeats(one, now) && now.HasWaited(one, Policy::kShortestOtherLoopNs) &&
         !Any([&](uint64_t, const Candidate& loop) {
           return loop.is_loop() && loop.suspensions > 0 && !Polls(loop) &&
                  (loop.series ||
                   (loop.LiesIn(key) ? Divides(loop, one) : loop.ended > 0 && !HandsOutWork(loop)));
         });
}

void WorkChoice::Decide(int64_t now_ns, bool is_last,
                        absl::FunctionRef<Rival(const ThreadId&)> rival_of) {
  const Now now{now_ns, is_last};
  // At the run's end the rival will be gone, so what it has ruled out must be gone too.
  if (now_ns - swept_ns_ >= kSweepIntervalNs) {
    swept_ns_ = now_ns;
    std::erase_if(candidates_, [&](const auto& entry) {
      const Candidate& one = entry.second;
      return !one.marks.empty() && rival_of(one.thread) == Rival::kHasSteps;
    });
  }
  for (const bool loops : {true, false}) {
    for (auto& [key, one] : candidates_) {
      if (one.is_loop() != loops || one.ended == 0 || !IsHopeful(one, now_ns)) continue;
      if (!one.site.serves && one.length_ns < one.ended * Policy::kShortestManagedPassNs) {
        one.is_refused = one.ended >= kStepsToJudgeSpeed;
        continue;
      }
      if (!(one.site.serves ? IsRequest(key, one, now)
            : loops         ? IsOwnLoop(key, one, now)
                            : IsOwnTask(key, one, now))) {
        continue;
      }
      const Rival rival = rival_of(one.thread);
      if (rival == Rival::kNone ||
          (rival == Rival::kUndecided && now.HasWaited(one, Policy::kHelpersPatienceNs))) {
        Adopt(one);
      }
    }
  }
}

void WorkChoice::Adopt(Candidate& one) {
  one.series = names_->Claim(one.names.series, /*named=*/false);
  one.is_refused = !one.series;
  LateMarks late{std::exchange(one.marks, {})};
  if (!one.series) return;
  output_(SeriesFound{.series = *one.series,
                      .name = one.names.series,
                      .kind = one.is_loop() ? SeriesFound::Kind::kLoop : SeriesFound::Kind::kCall,
                      .flag = one.names.flag,
                      .function = one.names.function,
                      .requests = one.site.serves});
  for (StepMark& mark : late.marks) mark.series = *one.series;
  std::ranges::stable_sort(late.marks, {}, [](const StepMark& mark) { return mark.at.time_ns; });
  output_(std::move(late));
}

RegisterClaim WorkChoice::ClaimToRegisters(uint64_t key, int64_t now_ns) const {
  using enum RegisterClaim;
  const auto found = candidates_.find(key);
  if (found == candidates_.end()) return kNone;
  const Candidate& one = found->second;
  if (!one.series) {
    if (!IsHopeful(one, now_ns)) return kNone;
    return one.is_loop() == one.site.serves ? kCandidate : kLikelyCandidate;
  }
  if (now_ns - one.active_ns < kActiveHandlerNs)
    return !one.is_loop() && one.suspensions >= one.ended ? kStepsThatSuspend : kSteps;
  return now_ns - one.active_ns < Policy::kForgottenAfterNs || one.site.serves ? kIdleSteps : kNone;
}

bool WorkChoice::IsRefused(uint64_t key) const {
  const auto found = candidates_.find(key);
  return found == candidates_.end() || found->second.is_refused;
}

std::optional<uint32_t> WorkChoice::SeriesOf(uint64_t key) const {
  const auto found = candidates_.find(key);
  return found == candidates_.end() ? std::nullopt : found->second.series;
}

int64_t WorkChoice::HoldFrom(int64_t now_ns) const {
  int64_t from_ns = INT64_MAX;
  for (const auto& [key, one] : candidates_) {
    if (!one.marks.empty() && now_ns - one.first_ns < Policy::kLongestHoldNs &&
        IsHopeful(one, now_ns))
      from_ns = std::min(from_ns, one.marks.front().at.time_ns);
  }
  return from_ns;
}

}  // namespace stepscope
