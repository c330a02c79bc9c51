#include "orchestrator/store/strips.h"

#include <algorithm>

#include "orchestrator/store/stored_message.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr uint32_t kFailed = 1;
constexpr uint32_t kPartial = 2;
constexpr int kRankShift = 2;
constexpr uint32_t kHasJobIndex = 1;
constexpr uint32_t kHasOuterIndex = 2;

// The job's numbers can be anything, so their differences wrap around.
int64_t DeltaTo(int64_t number, uint64_t& latest) {
  return static_cast<int64_t>(number - std::exchange(latest, number));
}

int64_t PeerWaitNs(const v1::Step& step) {
  constexpr v1::Reason kForPeers[] = {v1::REASON_LOCK, v1::REASON_SOCKET, v1::REASON_DEVICE,
                                      v1::REASON_SPIN, v1::REASON_OTHER_WAIT};
  int64_t sum_ns = 0;
  for (const v1::ReasonTime& time : step.reasons()) {
    if (std::ranges::count(kForPeers, time.reason()) > 0) sum_ns += time.wall_ns();
  }
  return std::min(sum_ns, step.wall_ns());
}

}  // namespace

std::map<std::string, PackedStrip> PackStrips(const v1::Batch& batch) {
  struct Draft {
    v1::Strip strip;
    int64_t index = 0;
    int64_t end_ns = 0;
    uint64_t job_index = 0;
    uint64_t outer_index = 0;
    bool is_numbered = false;
  };
  std::map<std::string, Draft> drafts;
  std::map<std::string, PackedStrip> packed;
  for (const v1::Step& step : batch.steps()) {
    Draft& draft = drafts[step.name()];
    const auto index = static_cast<int64_t>(step.index());
    draft.strip.add_index_deltas(index - std::exchange(draft.index, index));
    draft.strip.add_pauses_ns(step.start_unix_ns() -
                              std::exchange(draft.end_ns, step.start_unix_ns() + step.wall_ns()));
    draft.strip.add_wall_ns(step.wall_ns());
    draft.strip.add_cpu_ns(step.cpu_ns());
    draft.strip.add_run_queue_ns(step.run_queue_ns());
    draft.strip.add_peer_wait_ns(PeerWaitNs(step));
    const uint64_t rank = step.has_rank() && step.rank() >= 0 ? uint64_t{1} + step.rank() : 0;
    draft.strip.add_marks(rank << kRankShift | (step.status() == v1::STATUS_FAILED ? kFailed : 0) |
                          (step.incomplete() || !IsWhole(step) ? kPartial : 0));
    draft.is_numbered |= step.has_job_index() || step.has_outer_index();
    draft.strip.add_numbering((step.has_job_index() ? kHasJobIndex : 0) |
                              (step.has_outer_index() ? kHasOuterIndex : 0));
    draft.strip.add_job_index_deltas(
        step.has_job_index() ? DeltaTo(step.job_index(), draft.job_index) : 0);
    draft.strip.add_outer_index_deltas(
        step.has_outer_index() ? DeltaTo(step.outer_index(), draft.outer_index) : 0);
    PackedStrip& strip = packed[step.name()];
    strip.first_index = std::min(strip.first_index, index);
    strip.last_index = std::max(strip.last_index, index);
  }
  for (auto& [name, draft] : drafts) {
    if (!draft.is_numbered) {
      draft.strip.clear_numbering();
      draft.strip.clear_job_index_deltas();
      draft.strip.clear_outer_index_deltas();
    }
    packed[name].bytes = WithChecksum(draft.strip);
  }
  return packed;
}

bool VisitStrip(const v1::Strip& strip, absl::FunctionRef<void(const StripStep&)> visit) {
  const int count = strip.marks_size();
  for (const int size :
       {strip.index_deltas_size(), strip.pauses_ns_size(), strip.wall_ns_size(),
        strip.cpu_ns_size(), strip.run_queue_ns_size(), strip.peer_wait_ns_size()}) {
    if (size != count) return false;
  }
  const bool is_numbered = !strip.numbering().empty();
  for (const int size :
       {strip.numbering_size(), strip.job_index_deltas_size(), strip.outer_index_deltas_size()}) {
    if (size != (is_numbered ? count : 0)) return false;
  }
  StripStep step;
  uint64_t job_index = 0;
  uint64_t outer_index = 0;
  for (int i = 0; i < count; ++i) {
    const uint64_t marks = strip.marks(i);
    step = {step.index + strip.index_deltas(i),
            step.start_ns + step.times.wall_ns + strip.pauses_ns(i),
            {strip.wall_ns(i), strip.cpu_ns(i), strip.run_queue_ns(i), strip.peer_wait_ns(i)},
            (marks & kFailed) != 0,
            (marks & kPartial) != 0,
            static_cast<int32_t>(static_cast<int64_t>(marks >> kRankShift) - 1)};
    const uint32_t numbering = is_numbered ? strip.numbering(i) : 0;
    if ((numbering & kHasJobIndex) != 0) step.job_index = job_index += strip.job_index_deltas(i);
    if ((numbering & kHasOuterIndex) != 0)
      step.outer_index = outer_index += strip.outer_index_deltas(i);
    visit(step);
  }
  return true;
}

}  // namespace stepscope
