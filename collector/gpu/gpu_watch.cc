#include "collector/gpu/gpu_watch.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/file.h"

namespace stepscope {
namespace {

bool IsCudaDriver(const CodeRegion& region) {
  return region.module != nullptr &&
         absl::StartsWith(BaseName(region.module->path()), "libcuda.so");
}

}  // namespace

void GpuWatch::OnIdle() {
  if (!poller_) return;
  GpuPoller::News news = poller_->Take();
  cpu_ns_ = news.cpu_ns;
  for (GpuReading& reading : news.readings) output_->Add(std::move(reading));
  if (!news.problem.empty() && !std::exchange(has_told_problem_, true))
    output_->Add(Notice{.code = Notice::Code::kGpuUnreadable, .detail = std::move(news.problem)});
}

void GpuWatch::OnThreadEnd(const TargetProcess& process, const ThreadEnd& /*end*/) {
  if (poller_ && process.thread_slots.empty() && pids_.erase(process.pid) > 0)
    poller_->SetProcesses(pids_);
}

void GpuWatch::OnCodeChange(const TargetProcess& process, CodeChange /*change*/,
                            int64_t /*time_ns*/, std::span<const ModulePtr> /*expected*/) {
  if (pids_.contains(process.pid) || std::ranges::none_of(process.space.regions(), IsCudaDriver))
    return;
  pids_.insert(process.pid);
  if (poller_) {
    poller_->SetProcesses(pids_);
  } else {
    poller_.emplace(pids_);
  }
}

}  // namespace stepscope
