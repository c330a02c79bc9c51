#include "analysis/conclusions.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "analysis/hangs.h"
#include "analysis/level_changes.h"
#include "analysis/memory_findings.h"
#include "analysis/pace.h"
#include "analysis/rank_comparison.h"
#include "analysis/slow_steps.h"
#include "analysis/stuck.h"
#include "analysis/usual_steps.h"
#include "base/clock.h"
#include "base/text.h"
#include "proto/batch.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr int64_t kStuckNs = 2 * kSecond;
// A run that has seen nothing move, and looks deadlocked, is told so however short it was.
constexpr int64_t kStuckAllAlongNs = 400 * kMillisecond;
constexpr int kMaxFindings = 16;

using Series = RunState::Series;

// What is found in the steps of one rank.
struct Found {
  v1::Finding finding;
  RunState::Rank rank;
  bool for_peer = false;
};

void Name(const Series& series, v1::Finding* finding) {
  finding->set_series(series.about.name());
  finding->set_id(absl::StrCat(series.about.name(), "/", finding->id()));
}

int64_t PatienceBeforeStuck(const RunState& state) {
  // A job that has paused before, as a server does, is given longer.
  int64_t patience_ns =
      std::max(kStuckNs, 2 * std::min(state.watch().longest_pause_ns(), INT64_MAX / 4));
  bool has_steps = false;
  for (const Series& series : state.series()) {
    for (const StepStream& stream : series.streams | std::views::values) {
      if (!series.is_loop_or_call()) continue;
      has_steps = true;
      patience_ns = std::max(patience_ns, 2 * std::min(stream.longest_ns(), INT64_MAX / 4));
    }
  }
  const bool never_moved = state.watch().since_ns() <= state.run().start_unix_ns();
  return state.has_ended() && never_moved && !has_steps &&
                 LooksDeadlocked(state.watch(), state.paths())
             ? kStuckAllAlongNs
             : patience_ns;
}

void AddHangs(const RunState& state, const Series& series, std::vector<Found>& found) {
  for (const auto& [rank, stream] : series.streams) {
    std::vector<v1::OpenStep> hanging;
    for (const v1::OpenStep& step : state.open_steps()) {
      if (step.name() != series.about.name() || state.RankOf(step.tid()) != rank) continue;
      const int64_t surely_open_ns =
          state.now_ns() - step.start_unix_ns() -
          std::clamp<int64_t>(step.boundary_error_ns(), 0, state.now_ns());
      if (surely_open_ns > PatienceFor(stream).value_or(INT64_MAX)) hanging.push_back(step);
    }
    if (hanging.empty()) continue;
    found.push_back({DescribeHang(hanging, stream, {&state.run(), &series.names}, state.history(),
                                  state.paths(), state.now_ns()),
                     rank});
    Name(series, &found.back().finding);
  }
}

// All ranks slow down with the one that is at fault, but those only wait.
std::string IdAmongRanks(const v1::Finding& finding) {
  const bool is_change =
      finding.kind() == v1::Finding::KIND_SHIFT || finding.kind() == v1::Finding::KIND_TREND;
  return is_change && IsWaitForOthers(finding.reason()) ? finding.id() + "/waiting" : finding.id();
}

// Ranks that have the same trouble share one finding.
std::vector<v1::Finding> MergeRanks(const RunState& state, std::vector<Found> found) {
  std::ranges::stable_sort(found, std::greater(),
                           [](const Found& one) { return one.finding.total_ns(); });
  const auto key = [](const v1::Finding& finding) {
    const bool is_hang = finding.kind() == v1::Finding::KIND_HANG && finding.chain_size() > 0;
    return is_hang ? absl::StrCat(finding.series(), finding.reason()) : IdAmongRanks(finding);
  };
  std::map<std::string, std::vector<int64_t>> ranks;
  for (const Found& one : found) {
    if (one.rank && !state.run().has_rank()) ranks[key(one.finding)].push_back(*one.rank);
  }
  std::vector<v1::Finding> merged;
  for (Found& one : found) {
    v1::Finding& finding = one.finding;
    if (one.rank && !state.run().has_rank()) {
      auto node = ranks.extract(key(finding));
      if (!node) continue;
      std::vector<int64_t>& others = node.mapped();
      std::erase(others, *one.rank);
      std::ranges::sort(others);
      finding.set_id(absl::StrCat(IdAmongRanks(finding), "/ranks"));
      finding.set_text(absl::StrCat(
          "Rank ", *one.rank, ": ", finding.text(),
          others.empty() ? "" : " Likewise " + Numbered("rank", "ranks", others) + "."));
    }
    merged.push_back(std::move(finding));
  }
  return merged;
}

std::vector<v1::Finding> FindHangs(const RunState& state) {
  std::vector<Found> hangs;
  for (const Series& series : state.series()) AddHangs(state, series, hangs);
  return MergeRanks(state, std::move(hangs));
}

// Growth brings page faults, often in other lines than the one that keeps the memory.
void PutGrowthBeforeItsFaults(std::vector<v1::Finding>& findings) {
  const auto growth =
      std::ranges::find(findings, v1::Finding::KIND_MEMORY_GROWTH, &v1::Finding::kind);
  if (growth == findings.end()) return;
  std::rotate(
      std::ranges::find(findings.begin(), growth, v1::REASON_PAGE_FAULT, &v1::Finding::reason),
      growth, growth + 1);
}

std::pair<int, int64_t> Importance(const v1::Finding& finding, const RunState& state,
                                   int64_t steps_ns) {
  switch (finding.kind()) {
    case v1::Finding::KIND_OUT_OF_MEMORY:
      return {8, 0};
    case v1::Finding::KIND_STUCK:
      return {7, 0};
    case v1::Finding::KIND_PIPELINE:
      return {6, 0};
    case v1::Finding::KIND_HANG:
      return {4, finding.total_ns()};
    case v1::Finding::KIND_STRAGGLER:
      return {finding.is_over() ? 2 : 3, finding.total_ns()};
    case v1::Finding::KIND_FAILURES: {
      const Series* main = state.main_series();
      const bool is_build = main != nullptr && main->about.kind() == v1::Series::KIND_PROCESS;
      return {is_build ? 3 : 1, finding.total_ns()};
    }
    case v1::Finding::KIND_TYPICAL:
      return {0, 0};
    // These affect every step alike, so they rank at a third of their cost, below outliers.
    case v1::Finding::KIND_BOTTLENECK:
    case v1::Finding::KIND_CPU_SHORTAGE:
    case v1::Finding::KIND_GPU_BOUND:
    case v1::Finding::KIND_GPU_IDLE:
      return {2, finding.total_ns() / 3};
    // These cost no time that is known, and rank as if they cost a tenth of the steps'.
    case v1::Finding::KIND_MEMORY_GROWTH:
    case v1::Finding::KIND_COPY_ON_WRITE:
    case v1::Finding::KIND_GPU_THROTTLED:
      return {2, steps_ns / 10};
    default:
      return {2, finding.total_ns()};
  }
}

class Concluder {
 public:
  explicit Concluder(const RunState& state) : state_(state), main_(state.main_series()) {}

  v1::Analysis Conclude() && {
    for (const Series& series : state_.series()) {
      // Processes and windows are steps only as the main series: a job's helpers are not.
      if (&series != main_ && !series.is_loop_or_call()) continue;
      for (v1::Finding& finding : series.outcomes.Find({&state_.run(), &series.names}))
        Add(series, {std::move(finding)});
      for (const auto& [rank, stream] : series.streams) LookAt(series, rank, stream.Totals());
    }
    for (const Series& series : state_.series()) AddBlockedLoop(series);
    AddTimeOutsideSteps();
    std::vector<v1::Finding> findings = FindHangs(state_);
    const std::optional<v1::Finding> stuck = FindStuck(
        state_.run(), state_.watch(), state_.paths(), state_.now_ns(), PatienceBeforeStuck(state_));
    const bool is_stuck = stuck.has_value();
    if (stuck) findings.push_back(*stuck);
    // Windows show the same wait again.
    if (is_stuck && main_ != nullptr && !main_->is_loop_or_call()) {
      std::erase_if(found_, [](const Found& one) {
        return one.finding.kind() == v1::Finding::KIND_BOTTLENECK;
      });
    }
    if (const Pipeline* pipeline = state_.pipeline()) {
      // In a pipeline all stages but one wait, and the verdict says so.
      std::erase_if(found_, [](const Found& one) {
        return one.finding.kind() != v1::Finding::KIND_FAILURES && one.finding.period() == 0;
      });
      if (auto verdict = pipeline->Verdict(state_.has_ended())) findings.push_back(*verdict);
    }
    if (main_ != nullptr) NoteRestart(*main_);
    AddPacesWithoutSteps();
    const std::vector<v1::Pace> paces(analysis_.paces().begin(), analysis_.paces().end());
    ComparedRanks compared = CompareRanks(paces);
    for (v1::Finding& finding : compared.findings) {
      findings.push_back(std::move(finding));
      std::erase_if(found_, [](const Found& one) { return one.for_peer; });
    }
    AddPositionsToPaces(is_stuck);
    std::optional<v1::Finding> shortage = FindShortage();
    if (!shortage) ExplainSpinning();
    const SteadyStretch stretch = StretchOf(main_totals_ ? &*main_totals_ : nullptr);
    std::vector<v1::Finding> of_memory = FindOfMemory(stretch);
    if (findings.empty() && found_.empty() && of_memory.empty() && typical_ &&
        state_.pipeline() == nullptr) {
      if (main_->is_loop_or_call()) typical_->set_text("No step stands out. " + typical_->text());
      Add(*main_, {*typical_});
    }
    for (v1::Finding& finding : MergeRanks(state_, std::move(found_)))
      findings.push_back(std::move(finding));
    if (shortage) findings.push_back(*std::move(shortage));
    std::ranges::move(of_memory, std::back_inserter(findings));
    std::ranges::stable_sort(findings, std::greater(), [&](const v1::Finding& finding) {
      return Importance(finding, state_, stretch.to_ns - stretch.from_ns);
    });
    PutGrowthBeforeItsFaults(findings);
    findings.resize(std::min<size_t>(findings.size(), kMaxFindings));
    analysis_.mutable_findings()->Add(findings.begin(), findings.end());
    // Room is left for the ids.
    while (analysis_.ByteSizeLong() > kMaxAnalysisBytes * 7 / 8) {
      analysis_.paces().empty() ? analysis_.mutable_findings()->RemoveLast()
                                : analysis_.mutable_paces()->RemoveLast();
    }
    return std::move(analysis_);
  }

 private:
  void Add(const Series& series, Found found) {
    Name(series, &found.finding);
    found_.push_back(std::move(found));
  }

  // It stands for the findings of its victims, and of the same steps as slow ones.
  void AddBlockedLoop(const Series& series) {
    std::optional<v1::Finding> blocked = series.blocked_loop.Find(state_.paths());
    if (!blocked) return;
    std::erase_if(found_, [&](const Found& one) {
      const v1::Finding& other = one.finding;
      if (!blocked->has_culprit() || other.kind() == v1::Finding::KIND_BLOCKED_LOOP ||
          other.culprit().function() != blocked->culprit().function())
        return false;
      if (other.series() == series.about.name() && other.period() != 0) {
        blocked->set_period(other.period());
        absl::StrAppend(blocked->mutable_text(), " That is every ", Ordinal(other.period()),
                        " request.");
      }
      return true;
    });
    Add(series, {*std::move(blocked)});
  }

  void AddTimeOutsideSteps() {
    if (main_ == nullptr || !main_->is_loop_or_call()) return;
    *analysis_.mutable_coverage() =
        main_->between.CoverageOf(state_.run().start_unix_ns(), state_.now_ns());
    analysis_.mutable_coverage()->set_series(main_->about.name());
    if (std::optional<v1::Finding> between = main_->between.Find(state_.paths()))
      Add(*main_, {*std::move(between)});
  }

  // Threads that crowd each other spin because those that they wait for have no CPU.
  std::optional<v1::Finding> FindShortage() {
    std::optional<v1::Finding> shortage =
        state_.cpu_shortage().Find(main_totals_ ? &*main_totals_ : nullptr);
    if (!shortage || shortage->step_count() == 0) return shortage;
    shortage->set_series(main_->about.name());
    const auto spin = SpinBottleneck();
    if (spin == found_.end() || !state_.cpu_shortage().IsSelfMade()) return shortage;
    absl::StrAppend(shortage->mutable_text(), " Another ", FormatDuration(spin->finding.extra_ns()),
                    " goes to spinning in ", Where(spin->finding.culprit()),
                    ", until threads that have no CPU arrive.");
    shortage->set_total_ns(shortage->total_ns() + spin->finding.total_ns());
    *shortage->mutable_culprit() = spin->finding.culprit();
    found_.erase(spin);
    typical_.reset();
    return shortage;
  }

  void ExplainSpinning() {
    if (const auto spin = SpinBottleneck(); spin != found_.end()) {
      state_.cpu_shortage().AddCrowdOfSpinners(&spin->finding);
    } else if (typical_ && typical_->reason() == v1::REASON_SPIN &&
               state_.cpu_shortage().AddCrowdOfSpinners(&*typical_)) {
      Add(*main_, {*typical_});
    }
  }

  std::vector<Found>::iterator SpinBottleneck() {
    return std::ranges::find_if(found_, [&](const Found& one) {
      return one.finding.kind() == v1::Finding::KIND_BOTTLENECK &&
             one.finding.reason() == v1::REASON_SPIN && main_ != nullptr &&
             one.finding.series() == main_->about.name();
    });
  }

  SteadyStretch StretchOf(const StepTotals* totals) const {
    if (totals == nullptr) return {state_.run().start_unix_ns(), state_.now_ns()};
    const SteadySteps& steady = totals->steady;
    return {steady.start_ns, steady.end_ns, steady.time.step_count()};
  }

  std::vector<v1::Finding> FindOfMemory(const SteadyStretch& stretch) const {
    std::vector<v1::Finding> found;
    if (auto killed = FindOutOfMemory(state_.memory())) found.push_back(*std::move(killed));
    // Each of a build's compilers grows until it ends.
    if (main_ == nullptr || main_->about.kind() == v1::Series::KIND_PROCESS) return found;
    if (auto growth = FindMemoryGrowth(state_.memory(), state_.run(), stretch, state_.paths())) {
      growth->set_series(main_->about.name());
      found.push_back(*std::move(growth));
    }
    if (auto copies = FindCopyOnWrite(state_.memory(), state_.paths()))
      found.push_back(*std::move(copies));
    return found;
  }

  int32_t PidOf(const Series& series, RunState::Rank rank) const {
    const ThreadInfo thread = state_.history().InfoOf(series.latest_tids.at(rank));
    return thread != nullptr ? thread->pid() : state_.run().pid();
  }

  // Readings of memory and of GPUs say more about the bottlenecks that involve them.
  void AddResources(const Series& series, RunState::Rank rank, const StepTotals& totals,
                    std::vector<ExplainedFinding>& bottlenecks) {
    v1::Finding* device_wait = nullptr;
    for (auto& [finding, explanation] : bottlenecks) {
      if (finding.reason() == v1::REASON_DEVICE) device_wait = &finding;
      if (finding.reason() == v1::REASON_PAGE_FAULT)
        ExplainPageFaults(state_.memory(), StretchOf(&totals), &finding);
    }
    if (&series != main_ || series.about.requests()) return;
    for (v1::Finding& finding : state_.gpus().Find(totals, PidOf(series, rank), rank.has_value(),
                                                   device_wait, state_.paths()))
      Add(series, {std::move(finding), rank});
  }

  void LookAt(const Series& series, RunState::Rank rank, StepTotals totals) {
    const bool is_main = &series == main_;
    if (series.about.kind() == v1::Series::KIND_PROCESS) return;
    const CodePaths& paths = state_.paths();
    std::vector<ExplainedFinding> slow;
    std::vector<ExplainedFinding> bottlenecks =
        FindBottlenecks(totals, series.workers, state_.gpus(), paths, !series.is_loop_or_call());
    AddResources(series, rank, totals, bottlenecks);
    if (series.is_loop_or_call()) {
      const StepReferences steps(&state_.run(), &series.names);
      slow = FindSlowSteps(totals, steps, paths);
      if (std::optional<v1::Finding> change = FindLevelChange(totals, steps, paths)) {
        // Those about a GPU or page faults say more than the change does.
        std::erase_if(bottlenecks, [reason = change->reason()](const ExplainedFinding& one) {
          return one.finding.reason() == reason && reason != v1::REASON_DEVICE &&
                 reason != v1::REASON_PAGE_FAULT;
        });
        Add(series, {*std::move(change), rank});
      }
    }
    for (const auto& list : {slow, bottlenecks}) {
      for (const auto& [finding, explanation] : list)
        Add(series, {finding, rank, explanation.for_peer});
    }
    if (!is_main) return;
    if (!typical_) typical_ = FindTypical(totals, paths, !series.is_loop_or_call());
    if (rank) AddPace(series, *rank, slow);
    if (!main_totals_ && series.is_loop_or_call()) main_totals_ = std::move(totals);
  }

  // A launcher's own windows follow only one of its ranks.
  void AddPacesWithoutSteps() {
    // Ranks take turns as they start up, before their loop has been found.
    constexpr uint64_t kFewestSeconds = 10;
    const Series& seconds = state_.rank_seconds();
    if (seconds.paces.size() < 2) return;
    analysis_.clear_paces();
    NoteRestart(seconds);
    for (const int32_t rank : seconds.paces | std::views::keys) AddPace(seconds, rank, {});
    for (v1::Pace& pace : *analysis_.mutable_paces()) {
      pace.set_series("window");
      pace.set_has_no_steps(true);
      if (pace.step_count() < kFewestSeconds) pace.clear_step_count();
    }
  }

  // A rank that a launcher has not started again belongs to the attempt before.
  bool IsOfEarlierAttempt(const Series& series, const PaceHistory& history) const {
    return state_.HasExited(history.pid()) &&
           std::ranges::any_of(series.paces | std::views::values, [&](const PaceHistory& other) {
             return other.replaces_another() && history.end_ns() < other.start_ns();
           });
  }

  void NoteRestart(const Series& series) {
    const auto histories = series.paces | std::views::values;
    if (std::ranges::none_of(histories, &PaceHistory::replaces_another)) return;
    int64_t start_ns = INT64_MAX;
    for (const PaceHistory& history : histories) {
      if (!IsOfEarlierAttempt(series, history)) start_ns = std::min(start_ns, history.start_ns());
    }
    if (start_ns != INT64_MAX) analysis_.set_restart_unix_ns(start_ns);
  }

  void AddPace(const Series& series, int32_t rank, std::span<const ExplainedFinding> slow) {
    const auto own = series.paces.find(rank);
    if (own == series.paces.end() || IsOfEarlierAttempt(series, own->second)) return;
    v1::Pace& pace = *analysis_.add_paces() = PaceOf(own->second, slow, state_.paths());
    pace.set_rank(rank);
    pace.set_series(series.about.name());
    if (const ThreadInfo thread = state_.history().InfoOf(series.latest_tids.at(rank)))
      pace.set_world_size(thread->world_size());
  }

  // A rank that was stuck before the attach has no steps, and the orchestrator must hear of it.
  void AddPositionsToPaces(bool is_stuck) {
    for (const ThreadPosition& position : state_.watch().positions() | std::views::values) {
      const RunState::Rank rank = state_.RankOf(position.thread->tid());
      if (!position.is_main() || !rank) continue;
      auto& paces = *analysis_.mutable_paces();
      auto pace = std::ranges::find(paces, *rank, &v1::Pace::rank);
      if (pace == paces.end()) {
        if (paces.size() >= kMaxFindings) continue;
        paces.Add()->set_rank(*rank);
        pace = paces.end() - 1;
        pace->set_pid(position.thread->pid());
        pace->set_world_size(position.thread->world_size());
      }
      // Past a wrapper script to the process that it started.
      const bool is_behind_wrapper = pace->stuck().reason() == v1::REASON_CHILD &&
                                     pace->pid() == position.thread->parent_pid();
      if (is_behind_wrapper) pace->set_pid(position.thread->pid());
      if (is_stuck && pace->pid() == position.thread->pid())
        *pace->mutable_stuck() = GroupOf(position, state_.paths(), state_.now_ns());
    }
  }

  const RunState& state_;
  const Series* const main_;
  std::vector<Found> found_;
  std::optional<StepTotals> main_totals_;
  std::optional<v1::Finding> typical_;
  v1::Analysis analysis_;
};

}  // namespace

std::set<std::string> AlarmIds(const RunState& state) {
  std::set<std::string> ids;
  for (const v1::Finding& hang : FindHangs(state)) ids.insert(hang.id());
  if (IsStuck(state.watch(), state.paths(), state.now_ns(), PatienceBeforeStuck(state)))
    ids.insert("stuck");
  return ids;
}

v1::Analysis Conclude(const RunState& state) { return Concluder(state).Conclude(); }

}  // namespace stepscope
