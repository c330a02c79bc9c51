#include "steps/step_sources.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "steps/live/live_loops.h"
#include "steps/named/named_steps.h"
#include "steps/native/native_steps.h"
#include "steps/native/probe_plan.h"
#include "steps/python/python_steps.h"
#include "steps/tracks/track_steps.h"

namespace stepscope {
namespace {

std::vector<StepSpec> Those(std::vector<StepSpec> specs, bool (StepSpec::*keep)() const) {
  std::erase_if(specs, std::not_fn(keep));
  return specs;
}

bool IsGoCode(const CodeRegion& region) {
  return !region.IsGenerated() && GoTable::IsGo(*region.module->file());
}

}  // namespace

StepSources::StepSources(int32_t root_pid, const StepOptions& options,
                         const ObserverContext& context)
    : specs_(options.specs), series_(options.series), output_(context.output) {
  std::vector<StepSpec> python = Those(specs_, &StepSpec::MayBePython);
  std::vector<StepSpec> native = Those(specs_, &StepSpec::MayBeNative);
  const bool reads_native_code =
      options.discovers || std::ranges::any_of(native, &StepSpec::is_loop);
  std::unique_ptr<LiveLoops> loops;
  if (reads_native_code || !python.empty()) {
    loops = std::make_unique<LiveLoops>(LiveLoops::Options{{root_pid, options.discovers},
                                                           options.traces_discovery,
                                                           reads_native_code,
                                                           options.redaction},
                                        &series_, context);
  }
  // It comes first, since it decides which threads and code are left to the others.
  auto tracks = std::make_unique<TrackSteps>(options.discovers, &series_, loops.get(), context);
  TrackSource* track_source = tracks.get();
  sources_.push_back(std::move(tracks));
  // These tell the loops' source of a pass before it sees the stack that has shown it.
  if (!python.empty())
    sources_.push_back(MakePythonSteps(std::move(python), context, loops.get(), track_source));
  if (!native.empty()) sources_.push_back(MakeNativeSteps(std::move(native), context, loops.get()));
  if (loops != nullptr) sources_.push_back(std::move(loops));
  if (context.subscription->features().marks) sources_.push_back(MakeNamedSteps(&series_, output_));
  auto counters = std::make_unique<ItemCounters>(context);
  counters_ = counters.get();
  sources_.push_back(std::move(counters));
  for (const ItemCounter& counter : options.counters) Count(counter);
}

void StepSources::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  for (const auto& source : sources_) source->OnThreadStart(process, thread);
}

void StepSources::OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) {
  for (const auto& source : sources_) source->OnThreadEnd(process, end);
}

void StepSources::OnExec(const TargetProcess& process, int32_t tid, const Moment& at) {
  for (const auto& source : sources_) source->OnExec(process, tid, at);
  for (const StepSpec& spec : specs_) {
    if (!spec.is_loop) continue;
    output_->Add(StepMark{.thread = {process.pid, tid},
                          .at = at,
                          .kind = StepMark::Kind::kEnd,
                          .series = spec.series,
                          .status = StepStatus::kUnfinished});
  }
}

void StepSources::OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                               std::span<const ModulePtr> expected) {
  for (const auto& source : sources_) source->OnCodeChange(process, change, time_ns, expected);
  has_seen_go_ =
      has_seen_go_ || (AnyMissing() && std::ranges::any_of(process.space.regions(), IsGoCode));
}

uint32_t StepSources::OnProbe(const TargetProcess& process, const probe_record& record) {
  uint32_t series = 0;
  for (const auto& source : sources_) series |= source->OnProbe(process, record);
  return series;
}

uint32_t StepSources::OnWatch(const TargetProcess& process, std::span<const uint8_t> record) {
  uint32_t series = 0;
  for (const auto& source : sources_) series |= source->OnWatch(process, record);
  return series;
}

void StepSources::OnMark(const TargetProcess& process, const record_header& header,
                         std::span<const uint8_t> mark) {
  for (const auto& source : sources_) source->OnMark(process, header, mark);
}

void StepSources::UseSamplesFor(uint32_t series) {
  for (const auto& source : sources_) source->UseSamplesFor(series);
}

void StepSources::OnStack(const TargetProcess& process, int32_t tid, const StackObservation& seen) {
  for (const auto& source : sources_) source->OnStack(process, tid, seen);
}

void StepSources::OnWaitEnd(int32_t tid, const Sample& wait) {
  for (const auto& source : sources_) source->OnWaitEnd(tid, wait);
}

void StepSources::OnLoss(const Gap& gap) {
  for (const auto& source : sources_) source->OnLoss(gap);
}

int64_t StepSources::OnIdle(int64_t now_ns) {
  int64_t next_ns = INT64_MAX;
  for (const auto& source : sources_) next_ns = std::min(next_ns, source->OnIdle(now_ns));
  return next_ns;
}

bool StepSources::HasTrapAt(const TargetProcess& process, uint64_t address) const {
  return std::ranges::any_of(
      sources_, [&](const auto& source) { return source->HasTrapAt(process, address); });
}

uint32_t StepSources::FoundSeries() const {
  uint32_t series = 0;
  for (const auto& source : sources_) series |= source->FoundSeries();
  return series;
}

std::string StepSources::Explain(const StepSpec& spec) const {
  const bool may_be_go =
      spec.file.empty() ? absl::StrContains(spec.function, '.') : spec.file.ends_with(".go");
  if (has_seen_go_ && may_be_go) return kGoRefusal;
  for (const auto& source : sources_) {
    if (std::string reason = source->Explain(spec); !reason.empty()) return reason;
  }
  return "";
}

void StepSources::Finish() {
  for (const auto& source : sources_) source->Finish();
}

bool StepSources::AnyMissing() const {
  return std::ranges::any_of(specs_, [this](const StepSpec& spec) { return IsMissing(spec); });
}

std::string StepSources::ExplainMissing() const {
  std::vector<std::string> lines;
  for (const StepSpec& spec : specs_) {
    if (IsMissing(spec)) lines.push_back(absl::StrCat(spec.AsFlag(), ": ", Explain(spec)));
  }
  return absl::StrJoin(lines, " Also ");
}

}  // namespace stepscope
