#include "steps/discovery/discovery.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "steps/discovery/child_steps.h"
#include "steps/discovery/found_loop.h"
#include "steps/discovery/loop_search.h"

namespace stepscope {
namespace {

constexpr int64_t kShortestHoldNs = kSecond;
constexpr int64_t kLongestHoldNs = 20 * kSecond;
constexpr int64_t kLookNs = 60 * kMillisecond;
constexpr int64_t kRarestLookNs = kSecond;
// Looking takes a hundredth of a core at first, and less the longer nothing new has been found.
constexpr int64_t kEagerNs = 10 * kSecond;
constexpr int64_t kEagerRest = 100;
constexpr int64_t kRest = 1000;
constexpr int64_t kRunningNs = 2 * kSecond;
constexpr int64_t kNamingNs = 30 * kSecond;
constexpr size_t kMaxLoopsAtOnce = 3;

constexpr char kProcessSeries[] = "process";

class StepDiscovery final : public BoundarySource {
 public:
  StepDiscovery(int32_t root_pid, SeriesNames* series, const FoundLoop::Context& context)
      : context_(context),
        series_(*series),
        children_(root_pid, context.output),
        search_(&context.python->processes(), &children_,
                context.subscription->features().watchpoints) {
    context_.output->Add(Release{});
  }

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override {
    children_.OnThreadStart(process, thread);
    // A forked child begins inside its parent's loops.
    if (!thread.found_at_attach && (thread.creator.pid == 0 || thread.creator.pid == process.pid))
      search_.OnProgramStart(process, thread.tid, thread.at);
    Tell(process, [&](BoundarySource& source) { source.OnThreadStart(process, thread); });
  }

  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override {
    Tell(process, [&](BoundarySource& source) { source.OnThreadEnd(process, end); });
    for (const auto& loop : loops_) loop->OnThreadEnd(process, end.thread.tid);
    search_.OnThreadEnd(end.thread.tid);
    marked_ns_.erase(end.thread.tid);
    children_.OnThreadEnd(end);
  }

  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override {
    for (const auto& loop : loops_) loop->OnExec({process.pid, tid}, at);
    search_.trials().End(tid);
    search_.OnProgramStart(process, tid, at);
    children_.OnExec(process.pid, at);
    eager_since_ns_ = std::max(eager_since_ns_, children_.is_cutting() ? 0 : at.time_ns);
  }

  void OnCodeChange(const TargetProcess& /*process*/, CodeChange /*change*/, int64_t /*time_ns*/,
                    std::span<const ModulePtr> /*expected*/) override {}

  uint32_t OnProbe(const TargetProcess& process, const probe_record& record) override {
    uint32_t series = 0;
    Tell(process, [&](BoundarySource& source) { series |= source.OnProbe(process, record); });
    return series;
  }

  uint32_t OnWatch(const TargetProcess& process, std::span<const uint8_t> record) override {
    uint32_t series = 0;
    Tell(process, [&](BoundarySource& source) { series |= source.OnWatch(process, record); });
    return series;
  }

  void OnMark(const TargetProcess& /*process*/, const record_header& header,
              std::span<const uint8_t> /*mark*/) override {
    marked_ns_[header.tid] = MomentOf(header).time_ns;
  }

  void OnStack(const TargetProcess& process, int32_t tid, const CallTracker::Sighting& sighting,
               const PythonStack* python) override {
    children_.OnSample(*sighting.sample);
    if (process.copies.IsHeavyAt(sighting.to.time_ns))
      search_.trials().CutShort(tid, sighting.to.time_ns);
    if (loops_.empty() && search_.CanSkip(*sighting.sample)) return;
    Turn turn;
    if (const Sight* sight = search_.Add(process, tid, sighting, python, &turn))
      Follow({process.pid, tid}, *sight, turn);
    for (const auto& loop : loops_) {
      if (loop->OnStack(process, tid, sighting, python)) TakeOverFromTrials(*loop, process);
      TakeArrivals(*loop);
    }
  }

  void OnWaitEnd(int32_t tid, const Sample& wait) override {
    if (const std::optional<Turn> turn = search_.EndWait(tid, wait)) {
      const LoopSearch::Thread& thread = search_.threads().at(tid);
      Follow(thread.id, thread.trail.sights().back(), *turn);
    }
  }

  void OnLoss(const Gap& /*gap*/) override {}

  int64_t OnIdle(int64_t now_ns) override {
    children_.OnIdle();
    std::erase_if(loops_, [this](const auto& loop) { return RetireIfRunaway(*loop); });
    if (now_ns >= next_look_ns_) {
      const int64_t cpu_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
      Look(now_ns, /*is_last=*/false);
      const int64_t cost_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
      const bool is_eager =
          now_ns - eager_since_ns_ < (search_.is_in_fast_loop() ? kRunningNs : kEagerNs);
      next_look_ns_ = now_ns + std::clamp(cost_ns * (is_eager ? kEagerRest : kRest), kLookNs,
                                          is_eager ? 3 * kLookNs : kRarestLookNs);
      ReleaseUpTo(std::clamp(std::min(search_.HoldFrom(now_ns), children_.HoldFrom(now_ns)),
                             now_ns - kLongestHoldNs, now_ns - kShortestHoldNs));
    }
    int64_t next_ns = next_look_ns_;
    for (const auto& loop : loops_) next_ns = std::min(next_ns, loop->OnIdle(now_ns));
    return next_ns;
  }

  void UseSamplesFor(uint32_t series) override {
    for (const auto& loop : loops_) {
      if (loop->series() == series) loop->RemoveProbes();
    }
  }

  bool HasTrapAt(const TargetProcess& process, uint64_t address) const override {
    return std::ranges::any_of(loops_, [&](const auto& loop) {
      const BoundarySource* source = loop->ProbesOf(process.pid);
      return source != nullptr && source->HasTrapAt(process, address);
    });
  }

  uint32_t FoundSeries() const override { return 0; }
  std::string Explain(const StepSpec& /*spec*/) const override { return ""; }

  void Finish() override {
    Look(MonotonicNow(), /*is_last=*/true);
    for (const auto& [tid, thread] : search_.threads()) search_.trials().End(tid);
    for (const auto& loop : loops_) loop->RemoveProbes();
    if (series_.all().size() == 1) {
      context_.output->Add(search_.Explain());
    }
    ReleaseUpTo(INT64_MAX);
  }

 private:
  void Tell(const TargetProcess& process, const std::function<void(BoundarySource&)>& what) {
    for (const auto& loop : loops_) {
      if (BoundarySource* source = loop->ProbesOf(process.pid)) what(*source);
      TakeArrivals(*loop);
    }
  }

  void TakeArrivals(FoundLoop& loop) {
    loop.TakeArrivals([&](const StepMark& arrival) {
      for (const auto& other : loops_) {
        if (other.get() != &loop && (other->inner_series >> loop.series() & 1) == 0)
          other->Leave(arrival.thread, arrival.at);
      }
    });
  }

  void Follow(const ThreadId& thread, const Sight& sight, const Turn& turn) {
    if (!loops_.empty()) SitesIn(*sight.path, &sites_);
    bool is_explained = false;
    // One loop's pass ends before another's begins.
    for (const bool inside : {false, true}) {
      for (const auto& loop : loops_) {
        const std::optional<size_t> depth = loop->DepthIn(sites_);
        if (depth.has_value() != inside) continue;
        loop->OnSight(thread, sight, inside, turn);
        is_explained |= inside;
        for (const auto& inner : loops_) {
          if (inside && inner->DepthIn(sites_) > depth) loop->inner_series |= 1U << inner->series();
        }
      }
    }
    if (!is_explained) search_.NoteUnexplained(thread.tid, sight.to.time_ns);
  }

  void TakeOverFromTrials(FoundLoop& loop, const TargetProcess& process) {
    for (const auto& [tid, slot] : process.thread_slots) {
      if (search_.trials().Find(tid, loop.id()) == nullptr) continue;
      search_.trials().End(tid);
      loop.Use(tid, *search_.trials().Find(tid, loop.id()));
    }
  }

  void Look(int64_t now_ns, bool is_last) {
    LoopSearch::Standing standing{
        .is_adopted =
            [this](const Site::Id& id) {
              return std::ranges::any_of(loops_,
                                         [&](const auto& loop) { return loop->id() == id; });
            },
        .runs_adopted =
            [this](int32_t tid) {
              return std::ranges::any_of(loops_,
                                         [&](const auto& loop) { return loop->is_run_by(tid); });
            },
        .names_steps =
            [&](int32_t tid) {
              const auto mark = marked_ns_.find(tid);
              return mark != marked_ns_.end() && now_ns - mark->second < kNamingNs;
            },
        .is_last_look = is_last};
    for (const auto& loop : loops_) {
      if (loop->has_open_pass() || now_ns - loop->seen_ns() < kRunningNs)
        standing.leader = std::min(standing.leader.value_or(loop->rank()), loop->rank());
    }
    for (const auto& [tid, thread] : search_.threads()) {
      if (!standing.names_steps(tid)) continue;
      const ThreadRank rank = search_.RankOf(thread);
      standing.leader = std::min(standing.leader.value_or(rank), rank);
    }
    if (const std::optional<Discovery> discovery = search_.Look(standing, now_ns)) {
      Adopt(*discovery);
      eager_since_ns_ = now_ns;
    } else if (!standing.leader && (loops_.empty() || !is_last) &&
               children_.LooksLikeABuild(now_ns, is_last)) {
      const std::optional<uint32_t> series = series_.Claim(kProcessSeries, /*named=*/false);
      if (!series) return;
      context_.output->Add(SeriesFound{*series, kProcessSeries, SeriesFound::Kind::kProcess});
      context_.output->Add(children_.StartCutting(*series, released_ns_));
    }
  }

  void Adopt(const Discovery& discovery) {
    const std::string& name = discovery.name.name;
    const std::optional<uint32_t> claimed = series_.Claim(name, /*named=*/false);
    if (!claimed) return;
    const uint32_t series = *claimed;
    const auto stalest =
        std::ranges::min_element(loops_, {}, [](const auto& loop) { return loop->seen_ns(); });
    const FoundLoop* evicted = loops_.size() == kMaxLoopsAtOnce ? stalest->get() : nullptr;
    std::erase_if(loops_, [&](const auto& loop) {
      const bool retires = loop.get() == evicted || discovery.rank < loop->rank();
      if (retires) loop->Retire();
      return retires;
    });
    context_.output->Add(SeriesFound{.series = series,
                                     .name = name,
                                     .flag = "--loop " + discovery.name.option,
                                     .function = discovery.name.function,
                                     .runners_up = discovery.runners_up});
    if (!discovery.why_no_probe.empty()) {
      context_.output->Add(Notice{
          .code = Notice::Code::kNoProbes, .subject = name, .detail = discovery.why_no_probe});
    }
    FoundLoop& loop =
        *loops_.emplace_back(std::make_unique<FoundLoop>(context_, discovery, series));
    LateMarks late;
    for (const auto& [tid, thread] : search_.threads()) {
      loop.CutTrail(thread.id, thread, released_ns_, search_.trials().Find(tid, loop.id()), &late);
      search_.trials().End(
          tid, discovery.why_no_probe.empty() ? std::optional(loop.id()) : std::nullopt);
    }
    search_.StopHolding();
    context_.output->Add(std::move(late));
  }

  bool RetireIfRunaway(FoundLoop& loop) {
    if (!loop.is_runaway()) return false;
    loop.Retire();
    search_.trials().Forget(loop.id());
    context_.output->Add(Notice{.code = Notice::Code::kProbeTooBusy, .subject = loop.name()});
    return true;
  }

  void ReleaseUpTo(int64_t time_ns) {
    if (time_ns > released_ns_) context_.output->Add(Release{released_ns_ = time_ns});
  }

  const FoundLoop::Context context_;
  SeriesNames& series_;
  absl::flat_hash_map<int32_t, int64_t> marked_ns_;  // By thread, its latest mark of a named step.
  ChildSteps children_;
  LoopSearch search_;
  std::vector<std::unique_ptr<FoundLoop>> loops_;
  std::vector<Site> sites_;
  int64_t eager_since_ns_ = MonotonicNow();
  int64_t next_look_ns_ = 0;
  int64_t released_ns_ = 0;
};

}  // namespace

std::unique_ptr<BoundarySource> MakeDiscovery(int32_t root_pid, SeriesNames* series,
                                              Subscription* subscription, PythonStackReader* python,
                                              RawEvents* output) {
  return std::make_unique<StepDiscovery>(root_pid, series,
                                         FoundLoop::Context{subscription, python, output});
}

}  // namespace stepscope
