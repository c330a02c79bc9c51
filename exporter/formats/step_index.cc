#include "exporter/formats/step_index.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/batch.h"
#include "proto/summary.h"

namespace stepscope {

void StepIndex::AddAllButSteps(const v1::Batch& batch) {
  if (run_.id().empty() || KnowsMore(batch.run(), run_)) run_ = batch.run();
  AddToSummary(batch, &summary_);
  end_ns_ = std::max(end_ns_, batch.sealed_unix_ns());
  for (const v1::Thread& thread : batch.threads()) {
    if (!thread.name().empty()) thread_names_[thread.tid()] = thread.name();
  }
  open_.assign(batch.open_steps().begin(), batch.open_steps().end());
}

void StepIndex::Add(const v1::Batch& batch) {
  AddAllButSteps(batch);
  ancestry_.Add(batch);
  for (const v1::Step& step : batch.steps()) {
    by_name_[step.name()][TrackOf(step)].push_back(
        {step.start_unix_ns(), step.start_unix_ns() + step.wall_ns(), step.index()});
    if (step.has_job_index()) job_indexes_[step.name()][step.index()] = step.job_index();
  }
}

// Each name gets two spans: one around all of its steps in the range, and its last step outside.
void StepIndex::Skim(const v1::Batch& batch, const StepRange& range) {
  AddAllButSteps(batch);
  ancestry_.Skim(batch);
  for (const v1::Step& step : batch.steps()) {
    std::vector<Span>& spans = by_name_[step.name()][{range.Has(step.index()) ? 0 : -1}];
    if (spans.empty()) spans.push_back({INT64_MAX, 0});
    spans[0] = {std::min(spans[0].start_ns, step.start_unix_ns()),
                std::max(spans[0].end_ns, step.start_unix_ns() + step.wall_ns()),
                std::max(spans[0].index, step.index())};
  }
}

// An open step does not name its parent. That is taken to be the one of another name before it.
void StepIndex::AddOpenSteps() {
  std::ranges::stable_sort(open_, {}, &v1::OpenStep::start_unix_ns);
  absl::flat_hash_map<TrackKey, Id> around;
  for (const v1::OpenStep& step : open_) {
    by_name_[step.name()][TrackOf(step)].push_back({step.start_unix_ns(), end_ns_, step.index()});
    const auto series = std::ranges::find(run_.series(), step.name(), &v1::Series::name);
    if (series == run_.series().end() || series->kind() == v1::Series::KIND_WINDOW) continue;
    const Id id(step.name(), step.index());
    const auto [outer, is_first] = around.try_emplace(TrackOf(step), id);
    if (!is_first && outer->second.first != step.name())
      ancestry_.Link(id, std::exchange(outer->second, id));
  }
}

absl::Status StepIndex::CheckName() const {
  if (range_.name.empty() || std::ranges::count(run_.series(), range_.name, &v1::Series::name) > 0)
    return absl::OkStatus();
  std::vector<std::string> names;
  for (const v1::Series& series : run_.series()) names.push_back(ValidUtf8(series.name(), 60));
  return absl::NotFoundError(absl::StrCat("there are no steps named '", ValidUtf8(range_.name, 60),
                                          "'; give one of: ", absl::StrJoin(names, ", ")));
}

absl::Status StepIndex::Finish(const StepRange& range) {
  range_ = range;
  RETURN_IF_ERROR(CheckName());
  if (const v1::SeriesSummary* main = MainSeries(summary_); range_.name.empty() && main != nullptr)
    range_.name = main->name();
  AddOpenSteps();
  chosen_ = std::move(by_name_[range_.name]);
  by_name_.clear();
  Span all{INT64_MAX, 0};
  for (auto& [track, spans] : chosen_) {
    std::ranges::sort(spans, {},
                      [](const Span& span) { return std::pair(span.start_ns, -span.end_ns); });
    std::vector<Span> apart;
    for (Span span : spans) {
      all.index = std::max(all.index, span.index);
      if (!range_.Has(span.index)) continue;
      all.start_ns = std::min(all.start_ns, span.start_ns);
      all.end_ns = std::max(all.end_ns, span.end_ns);
      if (!apart.empty()) span.start_ns = std::max(span.start_ns, apart.back().end_ns);
      if (span.start_ns < span.end_ns) apart.push_back(span);
    }
    spans = std::move(apart);
  }
  start_ns_ = run_.start_unix_ns();
  if (range_.IsWholeRun()) return absl::OkStatus();
  if (all.start_ns == INT64_MAX) {
    return absl::NotFoundError(absl::StrCat(
        "the run has no steps in that range; ",
        chosen_.empty()
            ? "it has no such steps at all, so export all of it"
            : absl::StrCat("the last ", ValidUtf8(range_.name, 60), " is ", all.index)));
  }
  absl::erase_if(chosen_, [](const auto& thread) { return thread.second.empty(); });
  start_ns_ = all.start_ns;
  end_ns_ = all.end_ns;
  return absl::OkStatus();
}

const std::string& StepIndex::ThreadName(int32_t tid) const {
  static const std::string& none = *new std::string;
  const auto found = thread_names_.find(tid);
  return found == thread_names_.end() ? none : found->second;
}

std::optional<int64_t> StepIndex::JobIndexOf(uint64_t index) const {
  const auto series = job_indexes_.find(range_.name);
  if (series == job_indexes_.end()) return std::nullopt;
  const auto found = series->second.find(index);
  return found == series->second.end() ? std::nullopt : std::optional(found->second);
}

bool StepIndex::Includes(const v1::Step& step) const {
  if (range_.IsWholeRun()) return true;
  if (step.name() == range_.name) return range_.Has(step.index());
  return step.start_unix_ns() >= start_ns_ && step.start_unix_ns() + step.wall_ns() <= end_ns_;
}

void StepIndex::Split(const v1::Sample& sample, absl::FunctionRef<void(const Piece&)> visit) const {
  const int64_t start_ns = run_.start_unix_ns() + sample.offset_ns();
  const int64_t length_ns = std::max<int64_t>(LengthOf(sample), 1);
  const int64_t end_ns = start_ns + length_ns;
  const auto give = [&](int64_t from_ns, int64_t to_ns, std::optional<uint64_t> step) {
    const auto share = [&](int64_t ns) {
      return static_cast<int64_t>(__int128{ns} * (to_ns - start_ns) / length_ns -
                                  __int128{ns} * (from_ns - start_ns) / length_ns);
    };
    if (from_ns >= to_ns) return;
    visit({from_ns, LengthOf(sample) == 0 ? 0 : to_ns - from_ns, share(sample.cpu_ns()),
           share(sample.cpu_ns() + sample.run_queue_ns() + sample.blocked_ns()), step});
  };
  auto thread = chosen_.find(TrackOf(sample));
  if (thread == chosen_.end()) thread = chosen_.find({sample.tid()});
  if (thread == chosen_.end()) {
    return range_.IsWholeRun()
               ? give(start_ns, end_ns, std::nullopt)
               : give(std::max(start_ns, start_ns_), std::min(end_ns, end_ns_), std::nullopt);
  }
  int64_t done_ns = start_ns;
  for (auto span = std::ranges::upper_bound(thread->second, start_ns, {}, &Span::end_ns);
       span != thread->second.end() && span->start_ns < end_ns; ++span) {
    if (range_.IsWholeRun()) give(done_ns, span->start_ns, std::nullopt);
    done_ns = std::min(end_ns, span->end_ns);
    give(std::max(start_ns, span->start_ns), done_ns, span->index);
  }
  if (range_.IsWholeRun()) give(done_ns, end_ns, std::nullopt);
}

}  // namespace stepscope
