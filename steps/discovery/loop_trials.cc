#include "steps/discovery/loop_trials.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "collector/perf/perf_open.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

// The fourth is left for a loop that is chosen.
constexpr int kTrialsOfThread = 3;
constexpr size_t kMaxKnown = 256;
constexpr int64_t kRepeatNs = 200 * kMicrosecond;
// A trial that has seen nothing for this long gives its register to one that is waiting.
constexpr int64_t kTurnNs = 250 * kMillisecond;
constexpr int64_t kTrialForgottenAfterNs = 30 * kSecond;
// As measured in a virtual machine; see docs/performance.md.
constexpr double kNsOfASwitch = 1000;
constexpr size_t kCountedThreads = 256;
constexpr double kMostTrialCost = 0.02;
constexpr int64_t kShortestJudgedNs = 50 * kMillisecond;
constexpr int64_t kShortTrialNs = 30 * kMillisecond;
constexpr size_t kFewestTellingArrivals = 4;

UniqueFd OpenTrial(const LoopTrials::Request& request) {
  perf_event_attr attr{.type = PERF_TYPE_BREAKPOINT, .size = sizeof attr};
  attr.bp_type = request.watchpoint ? HW_BREAKPOINT_RW : HW_BREAKPOINT_X;
  attr.bp_addr = request.watchpoint ? request.watchpoint->address : request.instruction;
  attr.bp_len = request.watchpoint ? request.watchpoint->bytes : sizeof(uint64_t);
  attr.sample_period = 1;
  attr.sample_type = PERF_SAMPLE_TIME;
  attr.clockid = CLOCK_MONOTONIC;
  attr.disabled = attr.use_clockid = attr.remove_on_exec = 1;
  attr.exclude_kernel = attr.exclude_hv = 1;
  return OpenPerfEvent(attr, request.thread.tid, -1);
}

uint64_t SwitchesOfThread(int32_t tid) {
  const ProcStatus status(tid);
  uint64_t switches = 0;
  for (const char* key : {"voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"}) {
    for (const uint64_t count : status.Numbers(key)) switches += count;
  }
  return switches;
}

double CostOfSwitches(uint64_t before, uint64_t now, int64_t elapsed_ns) {
  return static_cast<double>(std::max(now, before) - before) * kNsOfASwitch /
         static_cast<double>(elapsed_ns);
}

uint64_t SwitchesOf(int32_t pid) {
  std::vector<int> threads = ListThreads(pid);
  threads.resize(std::min(threads.size(), kCountedThreads));
  uint64_t switches = 0;
  for (const int tid : threads) switches += SwitchesOfThread(tid);
  return switches;
}

}  // namespace

void LoopTrials::Trial::Read(int64_t now_ns) {
  if (!ring) return;
  ring->Drain([this](std::span<const uint8_t> record) {
    perf_event_header header{};
    int64_t time_ns = 0;
    if (!TakeField(record, &header) || header.type != PERF_RECORD_SAMPLE ||
        !TakeField(record, &time_ns))
      return;
    ++measurement.hits;
    measurement.until_ns = time_ns;
    if (measurement.arrivals.empty() || time_ns - measurement.arrivals.back() >= kRepeatNs)
      measurement.arrivals.push_back(time_ns);
  });
  if (measurement.hits >= kMaxHits) {
    ring.reset();
  } else {
    measurement.until_ns = std::max(measurement.until_ns, now_ns);
  }
}

bool LoopTrials::Update(int64_t now_ns) {
  bool was_hit = false;
  for (auto& [key, trial] : trials_) {
    const size_t hits = trial.measurement.hits;
    trial.Read(now_ns);
    was_hit |= trial.measurement.hits != hits;
    const int64_t age_ns = now_ns - trial.measurement.from_ns;
    if (trial.ring && age_ns >= kShortestJudgedNs &&
        CostOfSwitches(trial.thread_switches, SwitchesOfThread(key.first), age_ns) >
            kMostTrialCost) {
      restless_since_ns_[key.first] = now_ns;
      End(key.first);
    }
  }
  std::erase_if(restless_since_ns_,
                [&](const auto& entry) { return now_ns - entry.second > kTrialForgottenAfterNs; });
  std::erase_if(trials_, [&](const auto& entry) {
    const Trial& trial = entry.second;
    return now_ns - (trial.ring ? trial.wanted_ns : trial.measurement.until_ns) >
           kTrialForgottenAfterNs;
  });
  return was_hit;
}

void LoopTrials::Want(std::span<const Request> requests, int64_t now_ns, bool may_repeat) {
  if (!requests.empty() && restless_since_ns_.contains(requests[0].thread.tid)) return;
  for (const Request& request : requests) {
    const auto known = trials_.find({request.thread.tid, request.id});
    if (known != trials_.end()) {
      known->second.wanted_ns = now_ns;
    } else if (available_ && trials_.size() < kMaxKnown && MakeRoom(request.thread.tid, now_ns)) {
      Begin(request, now_ns);
    }
  }
  if (!may_repeat) return;
  // One that gave way, as in a long first pass, takes a register back once its loop comes round.
  for (const Request& request : requests) {
    const auto known = trials_.find({request.thread.tid, request.id});
    if (known != trials_.end() && !known->second.ring &&
        known->second.measurement.hits < kMaxHits &&
        MakeRoom(request.thread.tid, request.comes_round ? now_ns : 0)) {
      Begin(request, now_ns);
    }
  }
}

bool LoopTrials::MakeRoom(int32_t tid, int64_t now_ns) {
  int running = 0;
  Trial* idlest = nullptr;
  const auto claim = [](const Trial& trial) {
    return std::tuple(trial.wanted_ns, trial.measurement.hits, trial.measurement.from_ns);
  };
  for (auto& [key, trial] : trials_) {
    if (key.first != tid || !trial.ring) continue;
    ++running;
    const bool may_give_way = now_ns - trial.measurement.from_ns >= kTurnNs &&
                              (trial.measurement.hits == 0 || now_ns - trial.wanted_ns >= kTurnNs);
    if (may_give_way && (idlest == nullptr || claim(trial) < claim(*idlest))) idlest = &trial;
  }
  if (running < kTrialsOfThread) return true;
  if (idlest != nullptr) idlest->ring.reset();
  return idlest != nullptr;
}

void LoopTrials::Begin(const Request& request, int64_t now_ns) {
  UniqueFd event = OpenTrial(request);
  if (!event.valid()) {
    const bool has_none = std::ranges::none_of(trials_, [&](const auto& entry) {
      return entry.first.first == request.thread.tid && entry.second.ring;
    });
    if (errno == ENOSPC && has_none) crowded_tid_ = request.thread.tid;
    // Other errors say that the host has no debug registers.
    available_ = errno == ENOSPC || errno == ESRCH || errno == EMFILE;
    return;
  }
  absl::StatusOr<PerfRing> ring = PerfRing::Map(std::move(event), getpagesize());
  if (!ring.ok() || ioctl(ring->fd(), PERF_EVENT_IOC_REFRESH, kMaxHits) != 0) return;
  const int64_t from_ns = MonotonicNow();
  trials_.insert_or_assign(
      {request.thread.tid, request.id},
      Trial{.pid = request.thread.pid,
            .ring = *std::move(ring),
            .measurement = {.from_ns = from_ns, .until_ns = from_ns},
            .wanted_ns = now_ns,
            .switches = request.watchpoint ? SwitchesOf(request.thread.pid) : 0,
            .thread_switches = SwitchesOfThread(request.thread.tid)});
}

void LoopTrials::End(int32_t tid, const std::optional<Site::Id>& except) {
  for (auto& [key, trial] : trials_) {
    if (key.first != tid || key.second == except) continue;
    trial.Read(MonotonicNow());
    trial.ring.reset();
  }
}

void LoopTrials::CutShort(int32_t tid, int64_t now_ns) {
  for (auto& [key, trial] : trials_) {
    const Measurement& measured = trial.measurement;
    if (key.first != tid || !trial.ring || now_ns - measured.from_ns < kShortTrialNs) continue;
    trial.Read(MonotonicNow());
    trial.ring.reset();
    trial.says_nothing =
        measured.hits < kMaxHits && measured.arrivals.size() < kFewestTellingArrivals;
  }
}

void LoopTrials::Forget(const Site::Id& id) {
  std::erase_if(trials_, [&](const auto& entry) { return entry.first.second == id; });
}

const Measurement* LoopTrials::Find(int32_t tid, const Site::Id& id) const {
  const auto found = trials_.find({tid, id});
  return found == trials_.end() || found->second.says_nothing ? nullptr
                                                              : &found->second.measurement;
}

double LoopTrials::SwitchCost(int32_t tid, const Site::Id& id) const {
  const auto found = trials_.find({tid, id});
  if (found == trials_.end() || found->second.switches == 0) return 0;
  const Trial& trial = found->second;
  return CostOfSwitches(trial.switches, SwitchesOf(trial.pid),
                        MonotonicNow() - trial.measurement.from_ns);
}

}  // namespace stepscope
