#include "analysis/stages/verdict.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/stages/order.h"
#include "analysis/stages/worker_groups.h"
#include "base/text.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

using Stages = std::vector<MeasuredStage>;

constexpr size_t kMaxStages = 16;
// A stage that is busy less than this limits nothing.
constexpr double kLimiting = 0.6;
constexpr double kAsBusy = 0.04;
// A first stage that waits this much for items is limited by what feeds it.
constexpr double kUnderfed = 0.2;
// A stage that waits this much for the GIL or a CPU is held up by whichever stage has it.
constexpr double kCrowdedOut = 0.4;
constexpr double kContended = 0.3;
constexpr double kSmallestGain = 1.2;
constexpr double kTrifle = 0.1;

// The CPUs that a job may use and does use.
struct CpuRoom {
  double allowed = 0;
  double used = 0;
  bool is_quota = false;
};

CpuRoom RoomOf(const MeasuredStage& stage, const Stages& stages, const StageEvidence& evidence,
               double active_ns) {
  CpuRoom room;
  for (const MeasuredStage& one : stages) room.used += one.cpu_ns / active_ns;
  for (const int32_t tid : stage.group->tids) {
    const ThreadInfo& thread = evidence.tally.threads.at(tid);
    if (thread == nullptr) continue;
    const double quota = thread->quota_millicpus() / 1000.0;
    room.is_quota = quota > 0 && quota < thread->allowed_cpu_count();
    room.allowed = std::max(room.allowed, room.is_quota ? quota : thread->allowed_cpu_count());
  }
  return room;
}

// Of two stages that are never idle, the later one's queue is growing.
MeasuredStage* Busiest(Stages& stages) {
  const bool only_linked = std::ranges::any_of(stages, [](const MeasuredStage& one) {
    return one.group->is_linked && one.stage.busy() >= kSaturated;
  });
  const auto busy = [&](const MeasuredStage& one) {
    return only_linked && !one.group->is_linked ? 0 : one.stage.busy();
  };
  const double most = busy(std::ranges::max(stages, {}, busy));
  const double enough = most >= kSaturated ? most - kAsBusy : most;
  return &*std::ranges::find_if(stages | std::views::reverse,
                                [&](const MeasuredStage& one) { return busy(one) >= enough; });
}

MeasuredStage* StageAtFault(MeasuredStage* busiest, Stages& stages) {
  // Without CPUs, even the lightest holder of the GIL keeps others waiting for it.
  const bool for_gil = busiest->stage.run_queue() < kCrowdedOut;
  if (for_gil && busiest->gil_wait_ns < kCrowdedOut * busiest->busy_ns) return busiest;
  const auto use = [&](const MeasuredStage& one) {
    const auto is_shared = [&](int32_t pid) { return busiest->pids.contains(pid); };
    return !for_gil ? one.cpu_ns : std::ranges::any_of(one.pids, is_shared) ? one.gil_held_ns : 0;
  };
  MeasuredStage& most = *std::ranges::max_element(stages, {}, use);
  const double thread_wait_ns = busiest->gil_wait_ns / std::max(busiest->stage.concurrency(), 1U);
  const bool explains_wait = !for_gil || use(most) >= kTrifle * thread_wait_ns;
  return explains_wait && use(most) > 2 * use(*busiest) ? &most : busiest;
}

// Some of its workers idle, yet all other stages only wait, and one of its workers is always busy.
// So they all wait for its longest items.
bool HasUnevenItems(const MeasuredStage& busiest, const Stages& stages) {
  return stages.size() > 1 && 1 - busiest.stage.busy() >= kUnderfed &&
         busiest.share_at_work >= kSaturated &&
         std::ranges::all_of(stages, [&](const MeasuredStage& one) {
           return &one == &busiest || one.stage.starved() >= 1 - kUnderfed;
         });
}

std::string Load(const v1::Stage& stage) {
  const std::string workers =
      stage.process_count() > 1 && stage.process_count() >= stage.concurrency()
          ? absl::StrCat(stage.concurrency(), stage.concurrency() == 1 ? " process" : " processes")
          : Plural(stage.concurrency(), "thread");
  return absl::StrCat(
      "its ", workers, stage.concurrency() == 1 ? " is" : " are", " busy ", Share(stage.busy(), 1),
      " of the time",
      stage.has_item_ns() ? ", " + Time(static_cast<double>(stage.item_ns())) + " an item" : "");
}

std::string Cause(const MeasuredStage& measured) {
  const v1::Stage& stage = measured.stage;
  const std::string where = stage.has_busiest() ? " in " + Where(stage.busiest()) : "";
  switch (stage.limit()) {
    case v1::Stage::LIMIT_GIL:
      return absl::StrCat("It is bound by the GIL: for ", Share(stage.gil(), 1),
                          " of its work it holds it on the CPU or waits for it, mostly", where,
                          ".");
    case v1::Stage::LIMIT_IO:
      return absl::StrCat("It is bound by I/O: ", Share(stage.io(), 1), " of its work is ",
                          measured.io_reason == v1::REASON_LOCK ? "waiting for a timeout"
                                                                : VerbOf(measured.io_reason),
                          where.empty() ? "" : ", mostly", where, ".");
    case v1::Stage::LIMIT_LOCK:
      return absl::StrCat("It is bound by a lock: for ", Share(stage.lock(), 1),
                          " of its work its threads wait for each other", where, ".");
    default:
      return absl::StrCat("It is bound by the CPU: ", Share(stage.cpu() + stage.run_queue(), 1),
                          " of its work is native code", where.empty() ? "" : ", mostly", where,
                          ".");
  }
}

// Also sets what would help.
std::string Advise(const CpuRoom& room, MeasuredStage* measured) {
  v1::Stage* stage = &measured->stage;
  const v1::Stage::Limit limit = stage->limit();
  double cpu_wait = stage->run_queue();
  if (limit == v1::Stage::LIMIT_CPU && measured->busy_ns > 0)
    cpu_wait += measured->gil_wait_for_cpu_ns / measured->busy_ns;
  const bool is_contended = cpu_wait >= kContended;
  const bool has_room = !is_contended && room.allowed >= kSmallestGain * room.used;
  const std::string cpus =
      absl::StrFormat("the stages use %.1f of the %g CPUs that %s allows", room.used, room.allowed,
                      room.is_quota ? "their quota" : "the host");
  const std::string no_room =
      is_contended ? "it waits for a CPU already, for " + Share(cpu_wait, 1) + " of its work"
                   : cpus;
  stage->set_more_threads_help(limit == v1::Stage::LIMIT_IO ||
                               (limit == v1::Stage::LIMIT_CPU && has_room));
  stage->set_more_processes_help(limit == v1::Stage::LIMIT_IO ||
                                 (limit != v1::Stage::LIMIT_LOCK && has_room));
  if (limit == v1::Stage::LIMIT_IO)
    return "More threads would help, if what it waits for can serve more at once.";
  if (limit == v1::Stage::LIMIT_LOCK)
    return "More threads would not help; hold the lock for less of each item.";
  if (limit == v1::Stage::LIMIT_CPU) {
    return has_room ? absl::StrCat("More threads would help: ", cpus, ".")
                    : absl::StrCat("More threads would not help: ", no_room,
                                   ". It needs more CPUs, or less work.");
  }
  return has_room
             ? absl::StrCat("More threads would not help; more processes would, as ", cpus, ".")
             : absl::StrCat(
                   "More threads would not help, nor would more processes without more CPUs: ",
                   no_room, ".");
}

// It sleeps in its loop's own function, and not in the work that this calls.
bool MayPoll(const MeasuredStage& measured) {
  const StageGroup& group = *measured.group;
  if (group.series || group.shares_threads || measured.stage.limit() != v1::Stage::LIMIT_IO)
    return false;
  const StageTally::Amount naps = group.Sum([&](const StageSample& sample) {
    return sample.key.reason == v1::REASON_SLEEP && !sample.meaning->own.empty() &&
           sample.meaning->own.back().function == group.anchor;
  });
  return naps.ns > measured.busy_ns / 2;
}

std::string Rate(const v1::Stage& stage) {
  if (!stage.has_items_per_second()) return "";
  const double rate = stage.items_per_second();
  return absl::StrFormat(" to %.*f items a second", rate >= 100 ? 0 : rate >= 1 ? 1 : 3, rate);
}

std::string NextInLine(const MeasuredStage& limit, const Stages& stages) {
  const v1::Stage* next = nullptr;
  for (const MeasuredStage& one : stages) {
    if (&one != &limit && (next == nullptr || one.stage.busy() > next->busy())) next = &one.stage;
  }
  return next == nullptr ? " No other stage was seen."
                         : absl::StrCat(" The next busiest is ", next->name(), ", at ",
                                        Share(next->busy(), 1), ".");
}

// The little that a thread does beside running an event loop.
bool IsSideline(const StageGroup& group, double group_ns, const StageEvidence& evidence,
                double active_ns) {
  if (group.shares_threads) return false;
  double threads_ns = 0;
  bool runs_event_loop = false;
  for (const StageSample& sample : evidence.samples.all()) {
    if (!group.tids.contains(sample.key.tid)) continue;
    threads_ns += sample.amount.ns;
    runs_event_loop |= sample.meaning->on_event_loop || sample.meaning->is_between_callbacks;
  }
  return runs_event_loop && group_ns < kTrifle * std::min(threads_ns, active_ns);
}

Stages MeasureAll(const std::vector<StageGroup>& groups, const StageEvidence& evidence,
                  double active_ns) {
  Stages stages;
  for (const StageGroup& group : groups) {
    MeasuredStage one = Measure(group, evidence, active_ns);
    const StageTally::Amount seen = group.Sum([](const StageSample&) { return true; });
    // The coroutines that hand items to a pool, its own chores, and what ran only for a moment.
    const bool is_trifle =
        !group.series &&
        (seen.span_ns() < kTrifle * active_ns || IsSideline(group, seen.ns, evidence, active_ns) ||
         ((group.samples[0]->meaning->on_event_loop ||
           (group.samples[0]->meaning->is_library_task && group.anchor == 0)) &&
          one.stage.busy() * (1 - one.stage.run_queue()) < kTrifle));
    if (!is_trifle) stages.push_back(std::move(one));
  }
  std::ranges::stable_sort(stages, std::greater(),
                           [](const MeasuredStage& one) { return one.stage.busy(); });
  stages.resize(std::min(stages.size(), kMaxStages));
  return stages;
}

// A pool's threads wait for tasks either way. Before the bottleneck, that is being held back.
void DivideWaits(bool order_is_known, const MeasuredStage* limit, Stages& stages) {
  for (MeasuredStage& one : stages) {
    if (!one.group->shares_threads || &one == limit) continue;
    one.stage.set_waits_are_merged(!order_is_known);
    if (!order_is_known || limit == nullptr || &one > limit) continue;
    one.stage.set_held_back(one.stage.held_back() + one.stage.starved());
    one.stage.set_starved(0);
  }
}

}  // namespace

v1::Finding JudgeStages(const std::vector<StageGroup>& groups, const StageEvidence& evidence,
                        bool seen_from_start) {
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_PIPELINE);
  finding.set_id("pipeline");
  const double active_ns = ActiveTime(groups).span_ns();
  Stages stages = active_ns > 0 ? MeasureAll(groups, evidence, active_ns) : Stages();
  if (stages.empty()) {
    finding.set_text(
        "No stage was seen at work. Record for longer while items flow, or name each stage's "
        "function with --step.");
    return finding;
  }
  finding.set_total_ns(static_cast<int64_t>(active_ns));
  const bool order_is_known = PutInOrder(evidence, seen_from_start, &stages);
  MeasuredStage* busiest = Busiest(stages);
  MeasuredStage* limit =
      busiest->stage.busy() >= kLimiting ? StageAtFault(busiest, stages) : nullptr;
  const auto unseen =
      std::ranges::find_if(groups, [](const StageGroup& group) { return group.samples.empty(); });
  // Threads that have idle time may still take all of a GIL or a lock between them.
  const v1::Stage& top = busiest->stage;
  const bool may_be_saturated =
      top.limit() != v1::Stage::LIMIT_IO && top.busy() * top.concurrency() >= 1;
  const bool is_underfed = limit == busiest && limit == stages.data() &&
                           limit->stage.starved() >= kUnderfed && !may_be_saturated;
  if (HasUnevenItems(*busiest, stages)) {
    limit = busiest;
    v1::Stage& stage = limit->stage;
    stage.set_is_bottleneck(true);
    stage.set_more_threads_help(false);
    stage.set_more_processes_help(false);
    finding.set_id(absl::StrCat("pipeline/", stage.name(), "/uneven"));
    finding.set_text(absl::StrCat(
        "Stage ", stage.name(), " limits throughput", Rate(stage), ": ", Load(stage),
        ". At least one is at work ", Share(limit->share_at_work, 1),
        " of the time, while the rest of the job waits for it. So its items are uneven, and more "
        "workers would not help. Split the long items, or hand out more at once."));
  } else if (is_underfed) {
    limit = nullptr;
    finding.set_id("pipeline/input");
    finding.set_text(absl::StrCat("The input limits throughput", Rate(busiest->stage),
                                  ". The first stage that was seen, ", busiest->stage.name(),
                                  ", is the busiest, and waits for items ",
                                  Share(busiest->stage.starved(), 1),
                                  " of the time. More threads would not help it. If a coroutine "
                                  "feeds it, give that a named step."));
  } else if (limit == nullptr && unseen != groups.end()) {
    finding.set_id("pipeline/unseen");
    finding.set_text(absl::StrCat("Stage ", unseen->name,
                                  " was never seen at work, and no other limits throughput. Check "
                                  "its name, or record for longer."));
  } else if (limit == nullptr) {
    finding.set_id("pipeline/none");
    finding.set_text(absl::StrCat(
        "No stage limits throughput. The busiest is ", busiest->stage.name(), ": ",
        Load(busiest->stage),
        ". More threads would not help: the stages wait for their input or for each other."));
  } else {
    v1::Stage& stage = limit->stage;
    stage.set_is_bottleneck(true);
    const std::string advice = Advise(RoomOf(*limit, stages, evidence, active_ns), limit);
    finding.set_id(absl::StrCat("pipeline/", stage.name(), "/", stage.limit()));
    finding.set_text(absl::StrCat(
        "Stage ", stage.name(), " limits throughput", Rate(stage), ": ", Load(stage), ". ",
        Cause(*limit), " ", advice,
        MayPoll(*limit) ? " If that sleep only polls a queue, name the stages with --step." : "",
        limit == busiest
            ? NextInLine(*limit, stages)
            : absl::StrCat(" It also slows ", busiest->stage.name(), ", which waits for the ",
                           stage.limit() == v1::Stage::LIMIT_GIL ? "GIL." : "CPU.")));
  }
  DivideWaits(order_is_known, limit, stages);
  for (MeasuredStage& one : stages) *finding.add_stages() = std::move(one.stage);
  return finding;
}

}  // namespace stepscope
