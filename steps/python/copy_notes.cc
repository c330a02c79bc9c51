#include "steps/python/copy_notes.h"

#include <utility>

#include "base/clock.h"

namespace stepscope {

void CopyNotes::OnPause() {
  if (std::exchange(has_noted_pause_, true)) return;
  output_->Add(Notice{.code = Notice::Code::kWatchpointsTooCostly,
                      .allowed_share = 1.0 / kFrugalCopies.tolerated_part});
}

void CopyNotes::OnWatched(const CopyMeter::Totals& before, const CopyMeter::Totals& now) {
  const int64_t cpu_ns = now.cpu_ns - before.cpu_ns;
  if (cpu_ns < kSecond) return;
  const int64_t percent = (now.lost_ns - before.lost_ns) / (cpu_ns / 100);
  if (percent < next_percent_) return;
  next_percent_ = 2 * percent;
  output_->Add(
      Notice{.code = Notice::Code::kWatchpointCost, .share = static_cast<double>(percent) / 100});
}

}  // namespace stepscope
