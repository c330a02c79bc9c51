#include "analysis/run_state.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "profile/step_breakdown.h"
#include "proto/batch.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

// Longer than a step can be open before a batch lists it.
constexpr int64_t kShortestMemoryNs = 3 * kSecond;
constexpr size_t kMaxRanks = 16;
// A batch has about one for each thread in the loop.
constexpr size_t kMaxGapEnds = 1024;
// The steps that a detach cuts end within this time of the last batch.
constexpr int64_t kDetachNs = kSecond / 10;

}  // namespace

void RunState::Add(const v1::Batch& batch) {
  if (KnowsMore(batch.run(), run_) || run_.id().empty()) run_ = batch.run();
  while (std::ssize(series_) < run_.series_size())
    series_.push_back({run_.series(static_cast<int>(series_.size()))});
  AddToSummary(batch, &summary_);
  now_ns_ = std::max(now_ns_, batch.sealed_unix_ns());
  has_ended_ = batch.has_end();

  CodePaths::Reader stacks(batch, paths_.get());
  history_.Add(batch, stacks);
  watch_.Add(batch, history_, stacks);
  cpu_shortage_.Add(batch, history_);
  memory_.Add(batch, history_, stacks);
  gpus_.Add(batch, stacks);
  if (run_.diagnostic() && pipeline_ == nullptr)
    pipeline_ = std::make_unique<Pipeline>(paths_.get());
  if (pipeline_ != nullptr) pipeline_->Add(batch, history_, stacks);
  // A batch that was sealed for its size does not list the open steps.
  if (!open_steps_.empty() &&
      (has_ended_ || !batch.open_steps().empty() || batch.ByteSizeLong() < kMaxBatchBytes / 8))
    open_steps_.clear();
  for (const v1::Gap& gap : batch.gaps()) AddGap(gap);
  for (const v1::OpenStep& step : batch.open_steps()) AddOpenStep(step);
  for (const v1::Step& step : batch.steps()) AddStep(step, batch.end());
  AddRankWindows();
  AddRestartedRanks();
  std::ranges::stable_sort(open_steps_, {}, &v1::OpenStep::start_unix_ns);

  int64_t keep_from_ns = now_ns_ - kShortestMemoryNs;
  for (const v1::Series& series : run_.series())
    keep_from_ns = std::min(
        keep_from_ns, now_ns_ - std::clamp<int64_t>(series.window_ns(), 0, now_ns_) - kSecond);
  if (!open_steps_.empty()) keep_from_ns = std::min(keep_from_ns, open_steps_[0].start_unix_ns());
  for (Series& series : series_) {
    const auto surely_outside_until = [&](int32_t tid) {
      const auto open = std::ranges::find_if(open_steps_, [&](const v1::OpenStep& step) {
        return step.tid() == tid && step.name() == series.about.name();
      });
      return std::min(now_ns_ - kShortestMemoryNs,
                      open == open_steps_.end() ? INT64_MAX : open->start_unix_ns());
    };
    series.between.CatchUp(surely_outside_until, history_, *paths_);
  }
  history_.KeepFrom(keep_from_ns);
}

void RunState::AddGap(const v1::Gap& gap) {
  const bool is_uncounted = gap.cause() == v1::Gap::CAUSE_PASSES_UNKNOWN;
  if (!is_uncounted && gap.cause() != v1::Gap::CAUSE_DAEMON_DOWN && gap.lost_step_count() == 0)
    return;
  for (Series& series : series_) {
    if (is_uncounted && series.about.name() != gap.series()) continue;
    series.between.AddUnknown(gap.start_unix_ns(), gap.end_unix_ns());
    series.gap_ends_ns.insert(gap.end_unix_ns());
    if (series.gap_ends_ns.size() <= kMaxGapEnds) continue;
    series.gap_ends_ns.erase(series.gap_ends_ns.begin());
    ++series.segment;
  }
  std::erase_if(open_steps_, [&](const v1::OpenStep& open) {
    return open.tid() == gap.tid() && open.name() == gap.series() &&
           open.start_unix_ns() >= gap.start_unix_ns() && open.start_unix_ns() < gap.end_unix_ns();
  });
}

// An exit leaves a loop's last pass unfinished too, along with all that the job did after the loop.
bool RunState::GoesOn(const v1::Step& step, const v1::RunEnd& end) const {
  if (!has_ended_ || step.status() != v1::STATUS_UNFINISHED ||
      step.start_unix_ns() + step.wall_ns() + kDetachNs < now_ns_) {
    return false;
  }
  if (end.reason() == v1::RunEnd::REASON_TARGET_EXITED && step.pid() == run_.pid()) return false;
  const ThreadInfo thread = history_.InfoOf(step.tid());
  return thread == nullptr || !(thread->has_exit_status() || thread->has_exit_signal());
}

void RunState::AddStep(const v1::Step& step, const v1::RunEnd& end) {
  Series* series = Find(step.name());
  if (series == nullptr) return;
  std::erase_if(open_steps_, [&](const v1::OpenStep& open) {
    return open.tid() == step.tid() && open.start_unix_ns() == step.start_unix_ns();
  });
  const v1::Series::Kind kind = series->about.kind();
  watch_.OnStep(step, series->about);
  series->names.Observe(step.tid(), NumberOf(step));
  std::set<int64_t>& gap_ends = series->gap_ends_ns;
  const auto ahead = gap_ends.upper_bound(step.start_unix_ns());
  if (ahead != gap_ends.begin() || !IsWhole(step)) ++series->segment;
  gap_ends.erase(gap_ends.begin(), ahead);
  if (kind != v1::Series::KIND_WINDOW)
    series->outcomes.Add(step, series->segment, kind == v1::Series::KIND_PROCESS);
  if (GoesOn(step, end)) {
    v1::OpenStep open;
    open.set_name(step.name());
    open.set_index(step.index());
    open.set_pid(step.pid());
    open.set_tid(step.tid());
    open.set_track_id(step.track_id());
    open.set_start_unix_ns(step.start_unix_ns());
    if (step.has_job_index()) open.set_job_index(step.job_index());
    if (step.has_outer_index()) open.set_outer_index(step.outer_index());
    open.set_boundary_error_ns(step.boundary_error_ns());
    AddOpenStep(open);
  }
  // A recursive call is part of the one around it.
  const bool is_recursive = step.parent().name() == step.name();
  // A server is idle between requests, and a task's thread is with other tasks.
  const bool has_own_pauses = !series->about.requests() && TrackOf(step).track == 0;
  if (!is_recursive && series->is_loop_or_call() && has_own_pauses)
    series->between.AddStep(step, history_, *paths_);
  if (IsWhole(step)) series->lengths.Add(step.wall_ns());
  const Rank rank = kind == v1::Series::KIND_PROCESS ? std::nullopt : RankOf(step.tid());
  PaceHistory* pace = PaceFor(*series, rank, step);
  if (!IsWhole(step) || is_recursive) {
    if (pace != nullptr) pace->Add(step, nullptr);
    return;
  }
  if (series->streams.size() >= kMaxRanks && !series->streams.contains(rank)) return;
  const int64_t start_ns = step.start_unix_ns();
  series->latest_tids[rank] = step.tid();
  StepBreakdown breakdown = BreakDownStep(step, history_, *paths_);
  series->workers.Add(step, breakdown, history_);
  if (series->about.requests()) series->blocked_loop.Add(step, breakdown);
  if (pace != nullptr) pace->Add(step, &breakdown.time);
  breakdown.awaited_ns.clear();
  series->streams.try_emplace(rank, paths_.get(), series->about.requests())
      .first->second.Add(step, series->segment, std::move(breakdown),
                         history_.ProcessesStarted(start_ns, start_ns + step.wall_ns()),
                         is_chosen_ && is_chosen_(step));
}

void RunState::AddRankWindows() {
  const Series* main = main_series();
  if (run_.has_rank() || (main != nullptr && main->is_loop_or_call())) {
    rank_seconds_.paces.clear();
    return;
  }
  for (const v1::Step& window : rank_windows_.Take(watch_, now_ns_)) {
    // A wrapper's next command goes on where its last one has ended.
    const auto own = rank_seconds_.paces.find(window.rank());
    const ThreadInfo process = history_.InfoOf(window.pid());
    const ThreadInfo wrapper = process == nullptr ? nullptr : WrapperOf(*process);
    if (own != rank_seconds_.paces.end() && wrapper != nullptr &&
        wrapper->start_unix_ns() <= own->second.start_ns() && HasExited(own->second.pid()))
      own->second.set_pid(window.pid());
    PaceHistory* pace = PaceFor(rank_seconds_, window.rank(), window);
    if (pace == nullptr) continue;
    rank_seconds_.latest_tids[window.rank()] = window.tid();
    const StepBreakdown breakdown = BreakDownStep(window, history_, *paths_);
    pace->Add(window, &breakdown.time);
  }
}

// New ranks may hang before their first step, and the old ones must not be blamed meanwhile.
void RunState::AddRestartedRanks() {
  const Series* main = main_series();
  if (run_.has_rank() || main == nullptr || main->paces.empty()) return;
  for (const ThreadPosition& position : watch_.positions() | std::views::values) {
    const v1::Thread& thread = *position.thread;
    if (!position.is_main() || !thread.has_rank() || thread.parent_pid() != main->launcher_pid)
      continue;
    const bool have_all_exited = std::ranges::all_of(
        main->paces, [this](const auto& one) { return HasExited(one.second.pid()); });
    if (WrapperOf(thread) != nullptr || !(have_all_exited || main->paces.contains(thread.rank())))
      continue;
    v1::Step start;
    start.set_pid(thread.pid());
    start.set_start_unix_ns(thread.start_unix_ns());
    PaceFor(*Find(main->about.name()), thread.rank(), start);
  }
}

// A launcher that starts its ranks again begins a new attempt, whose steps are compared afresh. If
// the job has lost or gained a node, those ranks have other numbers.
PaceHistory* RunState::PaceFor(Series& series, Rank rank, const v1::Step& step) const {
  if (!rank) return nullptr;
  const ThreadInfo process = history_.InfoOf(step.pid());
  const auto is_over = [&](const auto& entry) {
    const PaceHistory& pace = entry.second;
    return pace.pid() != step.pid() && process != nullptr &&
           process->start_unix_ns() >= pace.end_ns() && HasExited(pace.pid());
  };
  if (const auto own = series.paces.find(*rank); own != series.paces.end()) {
    if (is_over(*own)) own->second = PaceHistory(step.pid(), step.start_unix_ns(), true);
    return &own->second;
  }
  if (process != nullptr) series.launcher_pid = process->parent_pid();
  const bool is_restart = !series.paces.empty() && std::ranges::all_of(series.paces, is_over);
  if (series.paces.size() >= kMaxRanks) {
    const auto gone = std::ranges::find_if(series.paces, is_over);
    if (gone == series.paces.end()) return nullptr;
    series.streams.erase(gone->first);
    series.latest_tids.erase(gone->first);
    series.paces.erase(gone);
  }
  return &series.paces.try_emplace(*rank, step.pid(), step.start_unix_ns(), is_restart)
              .first->second;
}

ThreadInfo RunState::WrapperOf(const v1::Thread& process) const {
  const ThreadInfo parent = history_.InfoOf(process.parent_pid());
  return parent != nullptr && parent->has_rank() && parent->rank() == process.rank() ? parent
                                                                                     : nullptr;
}

bool RunState::HasExited(int32_t pid) const {
  const ThreadInfo process = history_.InfoOf(pid);
  return process == nullptr || process->has_exit_status() || process->has_exit_signal();
}

void RunState::AddOpenStep(const v1::OpenStep& step) {
  const Series* series = Find(step.name());
  if (series != nullptr && series->is_loop_or_call() && open_steps_.size() < 256) {
    open_steps_.push_back(step);
  }
}

RunState::Series* RunState::Find(const std::string& name) {
  const Series* found = FindSeries(name);
  return found == nullptr ? nullptr : &series_[found - series_.data()];
}

const RunState::Series* RunState::FindSeries(const std::string& name) const {
  const auto found =
      std::ranges::find(series_, name, [](const Series& series) { return series.about.name(); });
  return found == series_.end() ? nullptr : &*found;
}

const RunState::Series* RunState::main_series() const {
  const v1::SeriesSummary* main = MainSeries(summary_);
  return main == nullptr ? nullptr : FindSeries(main->name());
}

RunState::Rank RunState::RankOf(int32_t tid) const {
  if (run_.has_rank()) return run_.rank();
  const ThreadInfo thread = history_.InfoOf(tid);
  return thread != nullptr && thread->has_rank() ? Rank(thread->rank()) : std::nullopt;
}

}  // namespace stepscope
