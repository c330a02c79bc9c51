#include "steps/discovery/found_loop.h"

#include <algorithm>

#include "steps/native/native_steps.h"
#include "steps/python/python_steps.h"

namespace stepscope {
namespace {

constexpr size_t kMaxProbedProcesses = 128;
// A loop may be this far ahead of a pass every 2 ms on each of its threads.
constexpr int64_t kBurstOfHits = 500;
constexpr int64_t kNsForAHit = 2 * kMillisecond;

}  // namespace

FoundLoop::FoundLoop(const Context& context, const Discovery& discovery, uint32_t series)
    : context_(context),
      id_(discovery.site.id()),
      study_(discovery.site.routine->study),
      is_python_(discovery.site.routine->is_python),
      loop_{discovery.period_ns,
            !discovery.site.is_call() && !discovery.site.routine->is_resumable},
      rank_(discovery.rank),
      spec_(discovery.spec),
      may_probe_(discovery.why_no_probe.empty()),
      spare_hits_(kBurstOfHits) {
  spec_.text = discovery.name.name;
  spec_.series = series;
}

FoundLoop::~FoundLoop() { RemoveProbes(); }

PassCutter::Emit FoundLoop::EmitFor(const ThreadId& thread, LateMarks* late) {
  return [this, thread, late](StepMark mark) {
    mark.thread = thread;
    mark.series = spec_.series;
    late != nullptr ? late->marks.push_back(std::move(mark))
                    : context_.output->Add(std::move(mark));
  };
}

std::optional<size_t> FoundLoop::DepthIn(std::span<const Site> sites) const {
  const auto found = std::ranges::find(sites, id_, &Site::id);
  return found == sites.end() ? std::nullopt : std::optional<size_t>(found - sites.begin());
}

void FoundLoop::CutTrail(const ThreadId& thread, const LoopSearch::Thread& known, int64_t from_ns,
                         const Measurement* measurement, LateMarks* late) {
  const std::deque<Sight>& sights = known.trail.sights();
  std::vector<Site> sites;
  const auto is_inside = [&](const Sight& sight) {
    SitesIn(*sight.path, &sites);
    return DepthIn(sites).has_value();
  };
  if (std::ranges::none_of(sights, is_inside)) return;
  auto sight =
      std::ranges::find_if(sights, [&](const Sight& one) { return one.to.time_ns >= from_ns; });
  // Only a program that has just begun is known to be outside before its first sight.
  const bool from_start = sight == sights.begin() && known.program_start.time_ns >= from_ns &&
                          known.sight_count == sights.size();
  if (!from_start && sight == sights.end()) --sight;
  Runner runner{thread,
                from_start ? PassCutter(loop_, known.program_start, true)
                           : PassCutter(loop_, sight->to, !is_inside(*sight)),
                sights.back().to};
  if (measurement != nullptr) runner.cutter.Use(*measurement);
  for (sight += from_start ? 0 : 1; sight != sights.end(); ++sight) {
    const bool has_turned = sight != sights.begin() && TurnBetween(sight[-1], *sight).Has(id_);
    runner.cutter.OnSight(*sight, is_inside(*sight), has_turned, EmitFor(thread, late));
  }
  seen_ns_ = std::max(seen_ns_, runner.last.time_ns);
  if (!known.has_ended) cutters_.insert_or_assign(thread.tid, std::move(runner));
}

void FoundLoop::Use(int32_t tid, const Measurement& measurement) {
  if (const auto runner = cutters_.find(tid); runner != cutters_.end())
    runner->second.cutter.Use(measurement);
}

void FoundLoop::OnSight(const ThreadId& thread, const Sight& sight, bool is_inside,
                        const Turn& turn) {
  if (const auto runner = cutters_.find(thread.tid); runner != cutters_.end()) {
    runner->second.cutter.OnSight(sight, is_inside, turn.Has(id_), EmitFor(thread));
    runner->second.last = sight.to;
  } else if (is_inside) {
    cutters_.emplace(thread.tid, Runner{thread, PassCutter(loop_, sight.to, false), sight.to});
  }
  if (is_inside) seen_ns_ = sight.to.time_ns;
}

bool FoundLoop::OnStack(const TargetProcess& process, int32_t tid,
                        const CallTracker::Sighting& sighting, const PythonStack* python) {
  const bool is_new = may_probe_ && is_run_by(tid) && !probes_.contains(process.pid) &&
                      probes_.size() < kMaxProbedProcesses && !process.borrows_memory;
  if (is_new) {
    const auto& source = probes_[process.pid] =
        is_python_
            ? MakePythonSteps({spec_}, context_.subscription, context_.python, &probe_output_)
            : MakeNativeSteps({spec_}, context_.subscription, &probe_output_);
    for (const auto& [other, slot] : process.thread_slots)
      source->OnThreadStart(process, {.tid = other, .at = sighting.from, .found_at_attach = true});
    source->OnCodeChange(process, TreeObserver::CodeChange::kFoundAtAttach, sighting.to.time_ns,
                         {});
  }
  // A Python source finds its code on stacks.
  if (BoundarySource* source = ProbesOf(process.pid); source != nullptr && is_python_)
    source->OnStack(process, tid, sighting, python);
  return is_new;
}

BoundarySource* FoundLoop::ProbesOf(int32_t pid) const {
  const auto found = probes_.find(pid);
  return found == probes_.end() ? nullptr : found->second.get();
}

void FoundLoop::TakeArrivals(const std::function<void(const StepMark&)>& before) {
  if (probe_output_.empty()) return;
  for (Event& event : probe_output_.TakePlain()) {
    if (std::holds_alternative<Notice>(event)) {
      if (!std::exchange(has_said_sampled_, true)) context_.output->Add(std::move(event));
      continue;
    }
    if (const auto* pause = std::get_if<WatchPause>(&event)) OnPause(*pause);
    const auto* mark = std::get_if<StepMark>(&event);
    if (mark == nullptr || mark->sampled || mark->kind != StepMark::Kind::kArrival) continue;
    const int64_t earned = (mark->at.time_ns - refilled_ns_) / kNsForAHit;
    if (earned > 0) refilled_ns_ = mark->at.time_ns;
    if (!is_runaway())
      spare_hits_ = std::min(spare_hits_ + std::max<int64_t>(earned, 0) * std::ssize(cutters_),
                             kBurstOfHits) -
                    1;
    if (is_runaway()) continue;
    before(*mark);
    Runner& runner =
        cutters_
            .try_emplace(mark->thread.tid, Runner{mark->thread, PassCutter(loop_, mark->at, false)})
            .first->second;
    runner.cutter.OnExactArrival(mark->at, EmitFor(mark->thread));
    // The hit was on its way as the pause began.
    if (paused_pids_.contains(mark->thread.pid)) runner.cutter.OnProbesGone();
    runner.last = mark->at;
    seen_ns_ = mark->at.time_ns;
  }
}

void FoundLoop::OnPause(const WatchPause& pause) {
  context_.output->Add(pause);
  paused_pids_.erase(pause.pid);
  if (!pause.begins) return;
  paused_pids_.insert(pause.pid);
  for (auto& [tid, runner] : cutters_) {
    if (runner.thread.pid == pause.pid) runner.cutter.OnProbesGone();
  }
}

int64_t FoundLoop::OnIdle(int64_t now_ns) {
  int64_t next_ns = INT64_MAX;
  for (const auto& [pid, source] : probes_) next_ns = std::min(next_ns, source->OnIdle(now_ns));
  return next_ns;
}

void FoundLoop::Leave(const ThreadId& thread, const Moment& at) {
  if (const auto runner = cutters_.find(thread.tid); runner != cutters_.end())
    runner->second.cutter.Leave(at, EmitFor(thread));
}

void FoundLoop::OnThreadEnd(const TargetProcess& process, int32_t tid) {
  cutters_.erase(tid);
  if (process.thread_slots.empty()) Forget(process.pid);
}

void FoundLoop::OnExec(const ThreadId& thread, const Moment& at) {
  Leave(thread, at);
  cutters_.erase(thread.tid);
  Forget(thread.pid);
}

void FoundLoop::Forget(int32_t pid) {
  probes_.erase(pid);
  paused_pids_.erase(pid);
}

void FoundLoop::RemoveProbes() {
  for (const auto& [pid, source] : probes_) source->Finish();
  probes_.clear();
  may_probe_ = false;
  for (auto& [tid, runner] : cutters_) runner.cutter.OnProbesGone();
}

void FoundLoop::Retire() {
  for (const auto& [tid, runner] : cutters_) {
    if (!runner.cutter.in_pass()) continue;
    EmitFor(runner.thread)(
        {.at = runner.last, .kind = StepMark::Kind::kEnd, .status = StepStatus::kUnfinished});
  }
  cutters_.clear();
}

bool FoundLoop::has_open_pass() const {
  return std::ranges::any_of(cutters_,
                             [](const auto& entry) { return entry.second.cutter.in_pass(); });
}

}  // namespace stepscope
