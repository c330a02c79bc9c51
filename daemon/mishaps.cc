#include "daemon/mishaps.h"

#include "base/clock.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kOfAUser = 5;
constexpr size_t kOfAll = 1000;

}  // namespace

void Mishaps::Add(const Rights& owner, int32_t pid, absl::string_view error) {
  v1::Mishap mishap;
  mishap.set_pid(pid);
  mishap.set_owner_uid(owner.uid);
  mishap.set_error(ValidUtf8(error, 512));
  mishap.set_time_unix_ns(ReadClock(CLOCK_REALTIME));
  const std::lock_guard lock(mutex_);
  latest_.emplace_front(owner, std::move(mishap));
  size_t own = 0;
  std::erase_if(
      latest_, [&](const auto& entry) { return entry.first.uid == owner.uid && ++own > kOfAUser; });
  if (latest_.size() > kOfAll) latest_.pop_back();
}

std::vector<v1::Mishap> Mishaps::For(const Rights& caller) const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Mishap> mishaps;
  for (const auto& [owner, mishap] : latest_) {
    if (caller.Covers(owner) && mishaps.size() < kOfAUser) mishaps.push_back(mishap);
  }
  return mishaps;
}

}  // namespace stepscope
