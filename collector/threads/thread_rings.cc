#include "collector/threads/thread_rings.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/installation.h"
#include "base/status.h"
#include "collector/arch/registers.h"
#include "collector/perf/perf_open.h"
#include "collector/threads/thread_event.h"

namespace stepscope {
namespace {

constexpr uint32_t kStackBytes = 32 << 10;
constexpr size_t kLargestRing = 4 << 20;
constexpr size_t kSmallestRing = 128 << 10;
constexpr size_t kAllRingsBytes = 64 << 20;

// On this process, which is always allowed if anything is.
UniqueFd OpenRingOwner(int cpu, bool with_kernel) {
  perf_event_attr attr{
      .type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_DUMMY};
  attr.exclude_kernel = !with_kernel;
  attr.disabled = attr.use_clockid = attr.watermark = 1;
  attr.clockid = CLOCK_MONOTONIC;
  // Each sample wakes the reader, and switches do not.
  attr.wakeup_watermark = kStackBytes;
  return OpenPerfEvent(attr, getpid(), cpu);
}

}  // namespace

absl::StatusOr<ThreadRings> ThreadRings::Open(const SamplingEvent& event) {
  ThreadRings self;
  self.event_ = event;
  ASSIGN_OR_RETURN(self.cpus_, OnlineCpus());
  if (!OpenRingOwner(self.cpus_[0], /*with_kernel=*/false).valid()) {
    return WithRemedy(ErrnoError("this host lets you open no perf event"),
                      geteuid() == 0
                          ? "see stepscope doctor"
                          : "a daemon can do it for you, so run: " + CommandThatStartsDaemon());
  }
  perf_event_attr& attr = self.attr_ = event.attr();
  if (!OpenRingOwner(self.cpus_[0], /*with_kernel=*/true).valid()) attr.exclude_kernel = 1;
  attr.exclude_callchain_kernel = attr.exclude_kernel;
  attr.exclude_idle = 0;
  attr.sample_type = ThreadSampleType();
  attr.sample_regs_user = kPerfRegisterMask;
  attr.sample_stack_user = kStackBytes;
  attr.exclude_callchain_user = attr.exclude_hv = attr.inherit = attr.disabled = 1;
  attr.context_switch = attr.task = attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = 1;
  attr.sample_id_all = attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;

  self.ring_bytes_ = kLargestRing;
  while (self.ring_bytes_ > kSmallestRing &&
         self.ring_bytes_ * self.cpus_.size() > kAllRingsBytes) {
    self.ring_bytes_ /= 2;
  }
  for (absl::Status status; !(status = self.MapRings()).ok(); self.ring_bytes_ /= 2) {
    if (self.ring_bytes_ > kSmallestRing) continue;
    return WithRemedy(status, absl::StrCat("raise the limit of locked memory (ulimit -l) by ",
                                           self.cpus_.size() * (kSmallestRing / 1024 + 4), " KiB"));
  }
  return self;
}

absl::Status ThreadRings::MapRings() {
  rings_.clear();
  for (const int cpu : cpus_) {
    ASSIGN_OR_RETURN(PerfRing ring,
                     PerfRing::Map(OpenRingOwner(cpu, /*with_kernel=*/false), ring_bytes_));
    rings_.push_back(std::move(ring));
  }
  return absl::OkStatus();
}

absl::Status ThreadRings::Follow(int32_t tid) {
  const size_t first = events_.size();
  for (size_t i = 0; i < cpus_.size(); ++i) {
    UniqueFd event = OpenPerfEvent(attr_, tid, cpus_[i]);
    if (!event.valid() || ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, rings_[i].fd()) != 0) {
      const absl::Status status = errno == ESRCH    ? absl::NotFoundError("the thread has ended")
                                  : errno == EMFILE ? absl::ResourceExhaustedError("no descriptors")
                                                    : event_.OpenError();
      events_.resize(first);
      return status;
    }
    events_.push_back(std::move(event));
  }
  for (size_t i = first; i < events_.size(); ++i) ioctl(events_[i].get(), PERF_EVENT_IOC_ENABLE, 0);
  return absl::OkStatus();
}

void ThreadRings::Drain(const PerfRecordVisitor& visit) const {
  for (const PerfRing& ring : rings_) ring.Drain(visit);
}

std::vector<int> ThreadRings::descriptors() const {
  std::vector<int> descriptors;
  descriptors.reserve(rings_.size());
  for (const PerfRing& ring : rings_) descriptors.push_back(ring.fd());
  return descriptors;
}

}  // namespace stepscope
