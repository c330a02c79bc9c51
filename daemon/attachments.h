#ifndef STEPSCOPE_DAEMON_ATTACHMENTS_H_
#define STEPSCOPE_DAEMON_ATTACHMENTS_H_

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/admission.h"
#include "daemon/attachment.h"
#include "daemon/kernel_source.h"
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

// All of a process's attachments: it admits, starts and resumes them, keeps them under the ceiling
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
  // Takes up those that an earlier daemon left, or ends their runs. `files` are by run id.
  void ResumeSaved(std::map<std::string, UniqueFd> files);
  // Ends those that a command waits for, suspends the others, and returns when all are gone.
  void Shutdown();

  std::vector<std::shared_ptr<Attachment>> Live() const;
  std::shared_ptr<const Setup> setup() const;
  void Configure(std::shared_ptr<const Setup> setup);
  const StateDir* state() const { return state_; }
  KernelSource& kernel() { return kernel_; }

 private:
  struct Entry {
    Holding holding;
    bool background = false;
    std::shared_ptr<Attachment> attachment;  // Null while it starts.
  };

  // `saved` has a position if the run is resumed.
  absl::StatusOr<std::shared_ptr<Attachment>> Launch(ProcessHandle target,
                                                     v1::SavedAttachment saved, UniqueFd file);
  absl::StatusOr<std::list<Entry>::iterator> Reserve(v1::SavedAttachment* saved,
                                                     std::vector<std::string>* warnings);
  absl::Status Resume(const v1::SavedAttachment& saved, UniqueFd file);
  void Supervise();
  void Retire(std::shared_ptr<Attachment> attachment) const;
  // These two need `mutex_`.
  int64_t MemoryInUse() const;
  void KeepUnderCeiling() const;

  const StateDir* const state_;
  KernelSource kernel_;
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
