#include "steps/tracks/track_probes.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "collector/python/switch_functions.h"

namespace stepscope {
namespace {

// Of --max-overhead. Samples of a server's deep stacks take about as much again.
constexpr double kShareForHits = 0.6;
// What a hit costs, in bare traps, as measured on a FastAPI server. It also walks the stack and
// empties caches, and while a watchpoint is set it slows the kernel's copies.
constexpr int64_t kTrapsOfABreakpointHit = 2;
constexpr int64_t kTrapsOfAWatchpointHit = 5;
// For CPUs whose traps are quicker than the walk.
constexpr int64_t kQuickestTrapNs = 3 * kMicrosecond;
// Hits that have led to no step yet count this many times, so that a library's own loop pays
// little.
constexpr int64_t kWeightOfIdleHits = 4;
constexpr int64_t kRegisterRetryNs = 500 * kMillisecond;

Watchpoint BreakpointAt(uint64_t address) {
  return {.address = address, .executes = true, .rationed = true};
}

}  // namespace

TrackProbes::TrackProbes(DebugRegisters* registers)
    : registers_(registers),
      watches_(registers),
      turns_(kShareForHits * registers->max_overhead()) {}

void TrackProbes::Find(const PythonProcess& python, uint64_t (*find)(ObjectReader&, uint64_t),
                       SwitchFunction& function) {
  if (function.address != 0) return;
  CachedMemory memory(python.memory.get());
  ObjectReader reader(&memory, *python.interpreter);
  const uint64_t stamp = reader.DictStamp(reader.Modules(python.runtime()));
  if (std::exchange(function.modules_stamp, stamp) != stamp)
    function.found = find(reader, python.runtime());
  // Memory is read as it is now, while the record of its library's mapping may be yet to come.
  if (python.target->space.Find(function.found) != nullptr) function.address = function.found;
}

bool TrackProbes::FindGreenlets(const PythonProcess& python) {
  Find(python, FindGreenletSwitch, greenlet_switch_);
  return greenlet_switch_.address != 0;
}

void TrackProbes::Update(const PythonProcess& python, const Wish& wish, const TrackedCodes& all,
                         int64_t now_ns) {
  const int32_t pid = python.target->pid;
  if (wish.tasks) Find(python, FindAwaitFunction, await_);
  if (wish.greenlets) FindGreenlets(python);
  has_steps_ = wish.has_steps;
  turns_.OnIdle(now_ns, wish.has_open_steps,
                (wish.tasks || wish.greenlets) &&
                    !registers_->Allows(pid, DebugRegisters::Use::kBreakpoint, now_ns));
  if (now_ns >= retry_ns_) watches_.TryAllRegisters();
  // Each failure leaves fewer registers to plan with.
  for (absl::Status status;
       !(status = watches_.Change(*python.target, Plan(wish, pid, now_ns))).ok();) {
    failure_ = status;
    retry_ns_ = absl::IsUnavailable(status) ? INT64_MAX : now_ns + kRegisterRetryNs;
  }
  const auto since = [this](const Watchpoint& watchpoint) {
    return std::max(watches_.Since(watchpoint), hits_lost_until_ns_);
  };
  probed_since_ns_ =
      std::min(since(BreakpointAt(await_.address)), since(BreakpointAt(greenlet_switch_.address)));
  if (wish.precedes_tracks && early_ns_ == 0 && probed_since_ns_ != INT64_MAX)
    early_ns_ = probed_since_ns_;
  if (probed_since_ns_ == early_ns_) probed_since_ns_ = 0;
  for (const TrackedCodePtr& code : all.in_order()) {
    code->watched_since_ns = since(code->arrival);
    code->exit_watched_since_ns = code->exit ? since(*code->exit) : INT64_MAX;
  }
}

// Entries come before exits: an entry counts its steps, and the next look bounds their ends.
std::vector<Watchpoint> TrackProbes::Plan(const Wish& wish, int32_t pid, int64_t now_ns) {
  std::vector<Watchpoint> planned;
  if (turns_.is_resting() || registers_->max_overhead() <= 0) return planned;
  const auto add = [&](const Watchpoint& watchpoint) {
    if (watchpoint.address != 0 && planned.size() < watches_.registers() &&
        std::ranges::count(planned, watchpoint) == 0) {
      planned.push_back(watchpoint);
    }
  };
  // Without its watchpoint a short handler would be seen only by chance, so it counts as requested.
  spares_copies_ = !registers_->Allows(pid, DebugRegisters::Use::kRequestedWatchpoint, now_ns);
  const auto add_entry = [&](const TrackedCodePtr& code) {
    if (code->watchable && !spares_copies_) add(code->arrival);
  };
  std::ranges::for_each(wish.codes | std::views::take(1), add_entry);
  if (wish.tasks) add(BreakpointAt(await_.address));
  if (wish.greenlets) add(BreakpointAt(greenlet_switch_.address));
  std::ranges::for_each(wish.codes, add_entry);
  for (const TrackedCodePtr& code : wish.codes) {
    if (code->exit && std::ranges::count(planned, code->arrival) > 0) add(*code->exit);
  }
  return planned;
}

std::optional<TrackLook::Kind> TrackProbes::OnHit(const python_record& hit, int minor,
                                                  const TrackedCodes& codes) {
  const uint64_t address = hit.watched_address;
  const auto is_hit = [address](const TrackedCodePtr& code) {
    return code->arrival.address == address || (code->exit && code->exit->address == address);
  };
  const bool is_switch = address == await_.address || address == greenlet_switch_.address;
  if (!is_switch && std::ranges::none_of(codes.in_order(), is_hit)) return std::nullopt;
  turns_.OnHit(std::max(TrapNs(), kQuickestTrapNs) *
               (is_switch ? kTrapsOfABreakpointHit : kTrapsOfAWatchpointHit) *
               (has_steps_ ? 1 : kWeightOfIdleHits));
  has_seen_switch_ |= is_switch;
  if (!is_switch) return TrackLook::Kind::kDataHit;
  if (address == greenlet_switch_.address) return TrackLook::Kind::kGreenletSwitch;
  return IsWakeUp(hit, minor) ? TrackLook::Kind::kWakeUp : TrackLook::Kind::kAwait;
}

void TrackProbes::OnThreadStart(const TargetProcess& process,
                                const TreeObserver::NewThread& thread) {
  if (const absl::Status status = watches_.OnThreadStart(process, thread); !status.ok())
    failure_ = status;
}

void TrackProbes::OnHitsLost(int64_t until_ns, const TrackedCodes& codes) {
  hits_lost_until_ns_ = until_ns;
  probed_since_ns_ = std::max(probed_since_ns_, until_ns);
  for (const TrackedCodePtr& code : codes.in_order()) {
    code->watched_since_ns = std::max(code->watched_since_ns, until_ns);
    code->exit_watched_since_ns = std::max(code->exit_watched_since_ns, until_ns);
  }
}

}  // namespace stepscope
