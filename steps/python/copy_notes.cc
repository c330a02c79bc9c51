#include "steps/python/copy_notes.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"

namespace stepscope {

void CopyNotes::OnPause() {
  if (std::exchange(has_noted_pause_, true)) return;
  output_->Add(Notice{
      "A process went without watchpoints while it copied much memory, which they would slow on "
      "this CPU. Any Python steps in that time have sampled boundaries, show no failure, and can "
      "be missed or merged; raise --hz, or use named steps."});
}

void CopyNotes::OnWatched(const CopyMeter::Totals& before, const CopyMeter::Totals& now) {
  const int64_t cpu_ns = now.cpu_ns - before.cpu_ns;
  if (cpu_ns < kSecond) return;
  const int64_t percent = (now.lost_ns - before.lost_ns) / (cpu_ns / 100);
  if (percent < next_percent_) return;
  next_percent_ = 2 * percent;
  output_->Add(Notice{absl::StrCat(
      "Exact Python steps took about ", percent, "% of a process's CPU time over ",
      cpu_ns / kSecond,
      " s of it, because their watchpoints slow its memory copies on this CPU. To avoid that, use "
      "named steps, or give no --step or --loop.")});
}

}  // namespace stepscope
