#ifndef STEPSCOPE_DAEMON_ATTACHMENTS_H_
#define STEPSCOPE_DAEMON_ATTACHMENTS_H_

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/admission.h"
#include "daemon/attachment.h"
#include "daemon/kernel_source.h"
#include "daemon/mishaps.h"
#include "daemon/run_outputs.h"

namespace stepscope {

// A wish to record a process.
struct Order {
  v1::AttachRequest request;
  Rights rights;
  v1::Origin origin = v1::ORIGIN_COMMAND;
  std::string trigger;
  UniqueFd file;  // For the recording. May be invalid.
};

// Whether these rights allow profiling the process, and it is still alive.
absl::StatusOr<ProcStat> CheckTarget(const ProcessHandle& target, const Rights& rights);

// All of a process's attachments: it admits and starts them, keeps them under the ceiling
// of memory, and clears them away. Thread-safe.
class Attachments {
 public:
  // Without the last two, as in the command line, there are no limits and nothing is kept or
  // logged.
  struct Options {
    KernelFeatures features;
    const StateDir* state = nullptr;
    std::shared_ptr<const Setup> setup;
  };

  explicit Attachments(Options options);
  ~Attachments();

  absl::StatusOr<std::shared_ptr<Attachment>> Start(ProcessHandle target, Order order);
  // Goes on with a run of an earlier daemon's, if it would still be allowed.
  absl::Status Resume(ProcessHandle target, const v1::SavedAttachment& saved, UniqueFd file);
  // Ends those that a command waits for, suspends the others, and returns when all are gone.
  void Shutdown();

  std::vector<std::shared_ptr<Attachment>> Live() const;
  std::shared_ptr<const Setup> setup() const;
  // Ends the runs that the config no longer wants, such as those of a rule that has changed.
  void Configure(std::shared_ptr<const Setup> setup);
  const StateDir* state() const { return state_; }
  KernelSource& kernel() { return kernel_; }
  Mishaps& mishaps() { return mishaps_; }

 private:
  struct Entry {
    Holding holding;
    v1::AttachRequest request;
    std::shared_ptr<Attachment> attachment;  // Null while it starts.
  };

  // `saved` has a position if the run is resumed.
  absl::StatusOr<std::shared_ptr<Attachment>> Launch(ProcessHandle target,
                                                     v1::SavedAttachment saved, UniqueFd file);
  absl::StatusOr<std::list<Entry>::iterator> Reserve(const v1::SavedAttachment& saved,
                                                     std::vector<Notice>* warnings);
  void Supervise();
  void Retire(const Entry& entry);
  // These two need `mutex_`. The first has one for each entry that is not done, in their order.
  std::vector<Holding> Holdings(std::vector<Attachment*>* attachments = nullptr) const;
  void KeepUnderCeiling() const;

  const StateDir* const state_;
  KernelSource kernel_;
  Mishaps mishaps_;
  mutable std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::shared_ptr<const Setup> setup_;
  std::list<Entry> entries_;
  bool needs_tending_ = true;
  bool stopping_ = false;
  std::thread supervisor_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_ATTACHMENTS_H_
