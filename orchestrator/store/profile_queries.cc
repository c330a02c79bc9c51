#include "orchestrator/store/profile_queries.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "orchestrator/store/batch_scan.h"
#include "orchestrator/store/call_tree_builder.h"
#include "orchestrator/store/paging.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/step_queries.h"
#include "profile/reasons.h"
#include "proto/batch.h"
#include "proto/digest.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr size_t kListedFunctions = 500;
constexpr size_t kMaxSummedFunctions = 100'000;
constexpr size_t kPageBytes = 32 << 20;
constexpr int64_t kTypicalSteps = 100;
// Steps further apart than this do not share a query for their samples.
constexpr int64_t kNearNs = 2'000'000'000;

struct Span {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

// Some steps of one run, as each track's spans of time: in order and apart.
struct Spans {
  void Add(const TrackKey& track, const Span& span) {
    by_track[track].push_back(span);
    if (stretches.empty() || span.start_ns > stretches.back().end_ns + kNearNs)
      stretches.push_back(span);
    stretches.back().start_ns = std::min(stretches.back().start_ns, span.start_ns);
    stretches.back().end_ns = std::max(stretches.back().end_ns, span.end_ns);
  }

  // How much of a sample lies in the steps of one stretch. A wait may be cut by a window's edge.
  double ShareOf(const v1::Sample& sample, int64_t run_start_ns, const Span& stretch) const {
    auto track = by_track.find(TrackOf(sample));
    if (track == by_track.end() && !IsSuspended(sample.reason()))
      track = by_track.find({sample.tid()});
    if (track == by_track.end()) return 0;
    const int64_t length_ns = std::max<int64_t>(LengthOf(sample), 1);
    const int64_t start_ns = std::max(run_start_ns + sample.offset_ns(), stretch.start_ns);
    const int64_t end_ns = std::min(run_start_ns + sample.offset_ns() + length_ns, stretch.end_ns);
    int64_t inside_ns = 0;
    for (auto span = std::ranges::upper_bound(track->second, start_ns, {}, &Span::end_ns);
         start_ns < end_ns && span != track->second.end() && span->start_ns < end_ns; ++span) {
      inside_ns += std::min(end_ns, span->end_ns) - std::max(start_ns, span->start_ns);
    }
    return static_cast<double>(inside_ns) / static_cast<double>(length_ns);
  }

  absl::flat_hash_map<TrackKey, std::vector<Span>> by_track;
  std::vector<Span> stretches;  // They cover all tracks' spans.
};

absl::Status AddSamples(Sql& sql, const RunRow& run, const Spans& spans, CallTreeBuilder* tree) {
  for (const Span& stretch : spans.stretches) {
    BatchScan scan(run, stretch.start_ns, stretch.end_ns);
    const auto add = [&](const v1::Batch& batch) {
      tree->Add(batch, [&](const v1::Sample& sample) {
        return spans.ShareOf(sample, run.info.start_unix_ns(), stretch);
      });
    };
    for (bool more = true; more;) {
      ASSIGN_OR_RETURN(more, scan.Next(sql, add));
    }
  }
  return absl::OkStatus();
}

class ProfileBuilder {
 public:
  // Steps must come in start order. `run_id` is theirs, if they do not say.
  absl::Status Add(Sql& sql, const v1::ListStepsResponse& page, const std::string& run_id) {
    std::map<std::string, Spans> spans;
    for (const v1::Step& step : page.steps()) {
      const std::string& id = run_id.empty() ? step.run_id() : run_id;
      Counted& counted = counted_[{id, TrackOf(step)}];
      // Those of coroutines overlap without lying in each other.
      const bool is_beside = step.depth() == 0 && step.name() == counted.name;
      if (step.start_unix_ns() < counted.until_ns && !is_beside) continue;
      const Span span{std::max(step.start_unix_ns(), counted.until_ns),
                      step.start_unix_ns() + step.wall_ns()};
      if (span.start_ns <= span.end_ns) spans[id].Add(TrackOf(step), span);
      counted = {std::max(counted.until_ns, span.end_ns), step.name()};
      Count(step);
    }
    for (const auto& [id, of_run] : spans) {
      ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, id));
      RETURN_IF_ERROR(AddSamples(sql, run, of_run, &tree_));
    }
    if (page.steps().empty()) return absl::OkStatus();
    const int64_t now_ns = page.steps().rbegin()->start_unix_ns();
    std::erase_if(counted_, [&](const auto& entry) { return entry.second.until_ns <= now_ns; });
    return absl::OkStatus();
  }

  v1::Profile Finish() {
    std::ranges::stable_sort(functions_, std::greater(), &v1::FunctionTime::wall_ns);
    functions_.resize(std::min(functions_.size(), kListedFunctions));
    profile_.mutable_functions()->Add(functions_.begin(), functions_.end());
    for (const auto& [reason, wall_ns] : reasons_ns_) {
      v1::ReasonTime* time = profile_.add_reasons();
      time->set_reason(reason);
      time->set_wall_ns(wall_ns);
    }
    *profile_.mutable_stacks() = tree_.Finish(kMaxTreeNodes, kMaxTreeBytes);
    return std::move(profile_);
  }

 private:
  struct Counted {
    int64_t until_ns = 0;
    std::string name;
  };

  void Count(const v1::Step& step) {
    profile_.set_step_count(profile_.step_count() + 1);
    profile_.set_wall_ns(SaturatingSum(profile_.wall_ns(), step.wall_ns()));
    profile_.set_cpu_ns(SaturatingSum(profile_.cpu_ns(), step.cpu_ns()));
    profile_.set_run_queue_ns(SaturatingSum(profile_.run_queue_ns(), step.run_queue_ns()));
    profile_.set_blocked_ns(SaturatingSum(profile_.blocked_ns(), step.blocked_ns()));
    for (const v1::ReasonTime& time : step.reasons())
      reasons_ns_[time.reason()] = SaturatingSum(reasons_ns_[time.reason()], time.wall_ns());
    for (const v1::FunctionTime& time : step.functions()) {
      std::string key = FunctionKey(time);
      if (const auto known = places_.find(key); known != places_.end()) {
        AddTimes(time, &functions_[known->second]);
      } else if (functions_.size() < kMaxSummedFunctions) {
        places_.emplace(std::move(key), functions_.size());
        functions_.push_back(time);
      }
    }
  }

  v1::Profile profile_;
  std::map<v1::Reason, int64_t> reasons_ns_;
  std::vector<v1::FunctionTime> functions_;
  absl::flat_hash_map<std::string, size_t> places_;
  std::map<std::pair<std::string, TrackKey>, Counted> counted_;  // By run and track.
  CallTreeBuilder tree_;
};

}  // namespace

absl::Status GetProfile(const RunReader& database, const v1::StepFilter& filter,
                        const std::function<bool()>& is_cancelled,
                        v1::GetProfileResponse* response) {
  v1::ListStepsRequest request;
  *request.mutable_filter() = filter;
  request.set_limit(kMaxPageSize);
  ProfileBuilder builder;
  v1::ListStepsResponse page;
  do {
    if (is_cancelled()) {
      return absl::DeadlineExceededError(
          "the profile took too long; ask for fewer steps, or over gRPC with a later deadline");
    }
    page.Clear();
    RETURN_IF_ERROR(database.Read([&](Sql& sql) {
      RETURN_IF_ERROR(ListSteps(sql, request, {kPageBytes, /*one_window=*/true}, &page));
      return builder.Add(sql, page, filter.run_id());
    }));
    request.set_cursor(page.pagination().next_cursor());
  } while (page.pagination().has_more());
  *response->mutable_profile() = builder.Finish();
  return absl::OkStatus();
}

absl::Status GetTypical(Sql& sql, const v1::GetRunRequest& request,
                        v1::GetProfileResponse* response) {
  ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
  v1::ListStepsRequest query;
  query.mutable_filter()->set_run_id(request.run_id());
  query.mutable_filter()->set_name(request.name().empty() ? run.ToStored("").summary().main_series()
                                                          : request.name());
  query.mutable_filter()->set_status(v1::STATUS_OK);
  query.set_order(v1::ORDER_DURATION);
  query.set_limit(1);
  v1::ListStepsResponse page;
  RETURN_IF_ERROR(ListSteps(sql, query, {kPageBytes}, &page));
  const auto total = static_cast<int64_t>(page.pagination().total());
  query.set_limit(std::clamp<int64_t>(total / 2, 1, kTypicalSteps));
  query.set_offset(std::max<int64_t>(total - query.limit(), 0) / 2);
  page.Clear();
  RETURN_IF_ERROR(ListSteps(sql, query, {kPageBytes}, &page));
  std::sort(
      page.mutable_steps()->pointer_begin(), page.mutable_steps()->pointer_end(),
      [](const v1::Step* a, const v1::Step* b) { return a->start_unix_ns() < b->start_unix_ns(); });
  ProfileBuilder builder;
  RETURN_IF_ERROR(builder.Add(sql, page, request.run_id()));
  *response->mutable_profile() = builder.Finish();
  return absl::OkStatus();
}

absl::Status GetStep(Sql& sql, const v1::GetStepRequest& request, v1::GetStepResponse* response) {
  ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
  const v1::StoredRun stored = run.ToStored("");
  RETURN_IF_ERROR(CheckSeriesName(request.name(), stored.summary()));
  v1::ListStepsRequest query;
  v1::StepFilter& filter = *query.mutable_filter();
  filter.set_run_id(request.run_id());
  filter.set_name(request.name().empty() ? stored.summary().main_series() : request.name());
  filter.set_first_index(request.index());
  filter.set_last_index(request.index());
  query.set_order(v1::ORDER_INDEX);
  query.set_limit(1);
  v1::ListStepsResponse page;
  RETURN_IF_ERROR(ListSteps(sql, query, {kPageBytes}, &page));
  if (page.steps().empty()) {
    return absl::NotFoundError(absl::StrCat(
        "the run has no step ", request.index(), " of that name; ",
        stored.rolled_up_step_count() > 0 ? "if it is an old one, see the run's rollups"
                                          : "check the number and the name"));
  }
  Spans spans;
  const v1::Step& step = page.steps(0);
  spans.Add(TrackOf(step), {step.start_unix_ns(), step.start_unix_ns() + step.wall_ns()});
  CallTreeBuilder tree;
  RETURN_IF_ERROR(AddSamples(sql, run, spans, &tree));
  response->mutable_step()->Swap(page.mutable_steps(0));
  *response->mutable_stacks() = tree.Finish(kMaxTreeNodes, kMaxTreeBytes);
  return absl::OkStatus();
}

}  // namespace stepscope
