#include "collector/gpu/gpu_poller.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <thread>

#include "base/clock.h"
#include "collector/gpu/nvml.h"

namespace stepscope {
namespace {

// The driver's own window for utilisation is from a sixth of a second to one.
constexpr int64_t kGpuIntervalNs = 500 * kMillisecond;
// NVML holds a lock that the job's launches need, so it is called for at most 0.2% of the time.
// Readings and lists of processes get half of that each.
constexpr int64_t kRestForOneBusy = 1000;
constexpr int64_t kLongestGpuRestNs = 60 * kSecond;
constexpr int64_t kSearchIntervalNs = kSecond;
// A job loads the driver some seconds before it uses a GPU.
constexpr int64_t kEagerSearches = 10;
constexpr int64_t kEagerSearchIntervalNs = 3 * kSecond;
constexpr int64_t kRelistIntervalNs = 10 * kSecond;
// Starting NVML can take a few seconds on a healthy host.
constexpr int64_t kGpuHangNs = 5 * kSecond;
constexpr auto kGpuStopWait = std::chrono::milliseconds(100);
constexpr size_t kMaxUnreadReadings = 4096;
constexpr size_t kMaxListedPids = 64;

// The threads that earlier runs have left in NVML. Each further one would hang there too.
std::atomic<int> abandoned_threads = 0;
constexpr int kMaxAbandonedThreads = 4;
constexpr char kNoAnswer[] = "NVML does not answer";

bool IsInHostsPidNamespace() {
  constexpr ino_t kFirstPidNamespace = 0xeffffffc;
  struct stat own{};
  return stat("/proc/self/ns/pid", &own) != 0 || own.st_ino == kFirstPidNamespace;
}

int64_t RestAfter(int64_t busy_ns, int64_t least_ns) {
  return std::clamp(busy_ns * kRestForOneBusy, least_ns, kLongestGpuRestNs);
}

}  // namespace

class GpuPoller::Worker {
 public:
  explicit Worker(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  void operator()() {
    if (absl::StatusOr<std::unique_ptr<Nvml>> nvml = Nvml::Open(); nvml.ok()) {
      for (int64_t rest_ns = 0; Rest(rest_ns);) rest_ns = Poll(**nvml);
    } else if (!absl::IsNotFound(nvml.status()) || access("/proc/driver/nvidia", F_OK) == 0) {
      const std::lock_guard lock(shared_->mutex);
      shared_->news.problem = std::string(nvml.status().message());
    }
    const std::lock_guard lock(shared_->mutex);
    shared_->busy_since_ns = 0;
    shared_->has_ended = true;
    if (shared_->is_abandoned) --abandoned_threads;
    shared_->changed.notify_all();
  }

 private:
  struct Users {
    std::vector<int32_t> pids;
    uint32_t other_count = 0;
    int64_t read_ns = 0;
  };

  // Hands the readings over. Returns whether to go on.
  bool Rest(int64_t length_ns) {
    std::unique_lock lock(shared_->mutex);
    News& news = shared_->news;
    if (news.readings.size() < kMaxUnreadReadings)
      std::ranges::move(readings_, std::back_inserter(news.readings));
    readings_.clear();
    news.cpu_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
    shared_->busy_since_ns = 0;
    shared_->changed.wait_for(lock, std::chrono::nanoseconds(length_ns),
                              [this] { return shared_->is_stopped; });
    shared_->busy_since_ns = MonotonicNow();
    pids_ = shared_->pids;
    return !shared_->is_stopped;
  }

  // Returns how long to rest.
  int64_t Poll(Nvml& nvml) {
    if (const int64_t start_ns = MonotonicNow(); start_ns >= list_due_ns_) {
      FindUsedGpus(nvml);
      list_due_ns_ = start_ns + Paced(MonotonicNow() - start_ns, &last_list_ns_,
                                      used_.empty() ? kSearchIntervalNs : kRelistIntervalNs);
      if (used_.empty() && ++search_count_ <= kEagerSearches)
        list_due_ns_ = std::min(list_due_ns_, start_ns + kEagerSearchIntervalNs);
    }
    const int64_t start_ns = MonotonicNow();
    for (auto& [gpu, users] : used_) {
      std::optional<GpuReading> reading = nvml.Read(gpu);
      const int64_t now_ns = MonotonicNow();
      const int64_t before_ns = std::exchange(users.read_ns, now_ns);
      if (!reading || before_ns == 0) continue;
      reading->time_ns = now_ns;
      reading->span_ns = now_ns - before_ns;
      reading->pids = users.pids;
      reading->other_process_count = users.other_count;
      readings_.push_back(*std::move(reading));
    }
    return Paced(MonotonicNow() - start_ns, &last_read_ns_, kGpuIntervalNs);
  }

  // By the quicker of the last two rounds, since this thread may merely have lost its CPU in one.
  static int64_t Paced(int64_t busy_ns, int64_t* last_busy_ns, int64_t least_ns) {
    return RestAfter(std::min(busy_ns, std::exchange(*last_busy_ns, busy_ns)), least_ns);
  }

  void FindUsedGpus(const Nvml& nvml) {
    std::map<size_t, Users> ours;
    std::map<size_t, Users> busy;
    for (size_t gpu = 0; gpu < nvml.gpu_count(); ++gpu) {
      Users users{.read_ns = used_.contains(gpu) ? used_[gpu].read_ns : 0};
      for (const int32_t pid : nvml.ProcessesOn(gpu)) {
        if (!pids_.contains(pid)) {
          ++users.other_count;
        } else if (users.pids.size() < kMaxListedPids) {
          users.pids.push_back(pid);
        }
      }
      if (!users.pids.empty() || users.other_count > 0)
        (users.pids.empty() ? busy : ours)[gpu] = users;
    }
    // Many drivers give the host's PIDs even in a container. One that has a single GPU can tell.
    if (ours.empty() && nvml.gpu_count() == 1 && !busy.empty() && !IsInHostsPidNamespace()) {
      ours = std::move(busy);
      --ours[0].other_count;
    }
    used_ = std::move(ours);
  }

  std::shared_ptr<Shared> shared_;
  std::set<int32_t> pids_;
  std::map<size_t, Users> used_;  // By GPU.
  std::vector<GpuReading> readings_;
  int64_t search_count_ = 0;
  int64_t list_due_ns_ = 0;
  int64_t last_list_ns_ = 0;
  int64_t last_read_ns_ = 0;
};

GpuPoller::GpuPoller(std::set<int32_t> pids) {
  shared_->pids = std::move(pids);
  shared_->has_ended = abandoned_threads >= kMaxAbandonedThreads;
  if (shared_->has_ended) {
    shared_->news.problem = kNoAnswer;
    return;
  }
  shared_->busy_since_ns = MonotonicNow();
  std::thread(Worker(shared_)).detach();
}

GpuPoller::~GpuPoller() {
  std::unique_lock lock(shared_->mutex);
  shared_->is_stopped = true;
  shared_->changed.notify_all();
  shared_->is_abandoned =
      !shared_->changed.wait_for(lock, kGpuStopWait, [this] { return shared_->has_ended; });
  if (shared_->is_abandoned) ++abandoned_threads;
}

void GpuPoller::SetProcesses(std::set<int32_t> pids) {
  const std::lock_guard lock(shared_->mutex);
  shared_->pids = std::move(pids);
}

GpuPoller::News GpuPoller::Take() {
  const std::lock_guard lock(shared_->mutex);
  News news = std::exchange(shared_->news, {.cpu_ns = shared_->news.cpu_ns});
  if (shared_->busy_since_ns != 0 && MonotonicNow() - shared_->busy_since_ns > kGpuHangNs)
    news.problem = kNoAnswer;
  return news;
}

}  // namespace stepscope
