#include "analysis/rank_windows.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/clock.h"

namespace stepscope {
namespace {

// A wait that goes on is told of up to a second late.
constexpr int64_t kLateWaitNs = kSecond;
// The samples before that have been forgotten.
constexpr int64_t kOldestWindowNs = 4 * kSecond;

// A rank's wrapper script and its helpers have its number too.
std::map<int32_t, ThreadInfo> MainThreadsByRank(const ProgressWatch& watch) {
  std::map<int32_t, ThreadInfo> threads;
  for (const ThreadPosition& position : watch.positions() | std::views::values) {
    const ThreadInfo& thread = position.thread;
    if (!position.is_main() || !thread->has_rank() || position.reason == v1::REASON_CHILD) continue;
    ThreadInfo& oldest = threads[thread->rank()];
    if (oldest == nullptr || thread->start_unix_ns() < oldest->start_unix_ns()) oldest = thread;
  }
  return threads;
}

}  // namespace

std::vector<v1::Step> RankWindows::Take(const ProgressWatch& watch, int64_t now_ns) {
  std::vector<v1::Step> windows;
  const std::map<int32_t, ThreadInfo> threads = MainThreadsByRank(watch);
  for (start_ns_ = std::max(start_ns_, now_ns - kOldestWindowNs);
       start_ns_ + kSecond + kLateWaitNs <= now_ns; start_ns_ += kSecond) {
    for (const auto& [rank, thread] : threads) {
      if (thread->start_unix_ns() > start_ns_) continue;
      v1::Step& window = windows.emplace_back();
      window.set_rank(rank);
      window.set_pid(thread->pid());
      window.set_tid(thread->tid());
      window.set_start_unix_ns(start_ns_);
      window.set_wall_ns(kSecond);
    }
  }
  return windows;
}

}  // namespace stepscope
