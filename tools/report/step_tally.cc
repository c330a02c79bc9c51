#include "tools/report/step_tally.h"

#include <algorithm>
#include <utility>

namespace stepscope {
namespace {

constexpr size_t kMaxTimes = 4096;

void KeepIfSlow(const v1::Step& step, const FunctionTable& functions,
                std::vector<v1::Step>& slowest) {
  const auto place =
      std::ranges::lower_bound(slowest, step.wall_ns(), std::greater(), &v1::Step::wall_ns);
  if (std::cmp_equal(place - slowest.begin(), kSlowestKept)) return;
  ExpandStep(functions, &*slowest.insert(place, step));
  slowest.resize(std::min(slowest.size(), kSlowestKept));
}

void AddPythonTimes(const v1::Step& step, StepTally::PythonTimes& times) {
  times.all.Add({.waiting_ns = step.wall_ns()});
  times.parts.Add({.cpu_ns = step.gc_ns(), .waiting_ns = step.gil_wait_ns()});
}

void AddJobNumber(const v1::Step& step, bool is_partial, StepTally& tally) {
  tally.least_job_index = std::min(tally.least_job_index, step.job_index());
  tally.most_job_index = std::max(tally.most_job_index, step.job_index());
  if (is_partial) return;
  const int64_t start_ns = step.start_unix_ns();
  if (!tally.first_numbered || start_ns < tally.first_numbered->start_ns)
    tally.first_numbered = {start_ns, NumberOf(step)};
  if (!tally.last_numbered || start_ns >= tally.last_numbered->start_ns)
    tally.last_numbered = {start_ns, NumberOf(step)};
}

void AddTimeInOrder(uint64_t index, int64_t ns, StepTally& tally) {
  const auto raise = [&](uint64_t key, int64_t to) {
    tally.times[key] = std::max(tally.times[key], to);
  };
  tally.least_time_ns = std::min(tally.least_time_ns, ns);
  raise(index >> tally.times_shift, ns);
  for (; tally.times.size() > kMaxTimes; ++tally.times_shift) {
    for (const auto& [key, largest] : std::exchange(tally.times, {})) raise(key / 2, largest);
  }
}

}  // namespace

void StepTally::Add(const v1::Step& step, const FunctionTable& functions, bool is_window) {
  const bool is_partial = step.began_before_attach() || step.status() == v1::STATUS_UNFINISHED;
  ++count;
  partial_count += is_partial ? 1 : 0;
  sampled_count += step.boundary() == v1::BOUNDARY_SAMPLED ? 1 : 0;
  incomplete_count += step.incomplete() ? 1 : 0;
  last_index = std::max(last_index, step.index());
  names.Observe(step.tid(), NumberOf(step));
  if (step.has_job_index()) AddJobNumber(step, is_partial, *this);
  if (step.track_kind() != v1::TRACK_KIND_THREAD && v1::TrackKind_IsValid(step.track_kind()))
    track_kind = step.track_kind();
  if (is_window) window_threads.insert(step.tid());
  if (step.parent().name() != step.name()) {
    outermost.Add({step.cpu_ns(), step.wall_ns() - step.cpu_ns()});
    ++outermost_count;
  }
  AddPythonTimes(step, python_in_all);
  KeepIfSlow(step, functions, IsWhole(step) ? slowest_whole : slowest_others);
  if (!IsWhole(step)) return;
  AddPythonTimes(step, python_in_whole);
  AddTimeInOrder(step.index(), is_window ? step.cpu_ns() : step.wall_ns(), *this);
}

}  // namespace stepscope
