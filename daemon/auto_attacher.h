#ifndef STEPSCOPE_DAEMON_AUTO_ATTACHER_H_
#define STEPSCOPE_DAEMON_AUTO_ATTACHER_H_

#include <cstdint>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "daemon/attachments.h"

namespace stepscope {

// Attaches, on a thread of its own, to the processes that a rule matches or that have STEPSCOPE in
// their environment: to those that run now, and to others as they exec.
class AutoAttacher {
 public:
  explicit AutoAttacher(Attachments* attachments) : attachments_(attachments) {}
  ~AutoAttacher() { Stop(); }

  // Follows the setup that the attachments have now. It remembers from before a Stop what it has
  // attached to, so that a reload undoes no detach.
  void Start();
  void Stop();

 private:
  // A rule's name, or a value of the variable.
  using Trigger = std::pair<v1::Origin, std::string>;
  struct Handled {
    uint64_t start_ticks = 0;
    std::set<Trigger> triggers;
  };
  struct Candidate {
    int32_t pid = 0;
    bool has_just_execd = false;
    int tries = 0;
  };

  // An attachment that is still reading its target's files.
  struct Starting {
    std::future<absl::StatusOr<std::shared_ptr<Attachment>>> run;
    ProcessHandle process;
    Trigger trigger;
    Rights owner;
    std::string label;
  };

  void Watch(int stop_fd);
  void TakeStartedRuns();
  // Returns whether a run has ended with its process, whose children may live on.
  bool DropEndedRuns();
  // False if the process is still in the middle of its exec.
  bool Examine(const Candidate& candidate);
  bool IsNew(const Candidate& candidate, const Trigger& trigger);
  // False if it has had the trigger already.
  bool Remember(int32_t pid, const Trigger& trigger);
  void AttachForVariable(const Candidate& candidate, const ProcessHandle& process,
                         std::span<const std::string> environment);
  void Attach(const ProcessHandle& process, Order order, const std::string& label);
  void Refuse(const Rights& owner, int32_t pid, const std::string& why);

  Attachments* attachments_;
  std::shared_ptr<const Setup> setup_;
  std::vector<std::shared_ptr<Attachment>> runs_;
  std::list<Starting> starting_;
  std::map<int32_t, Handled> handled_;  // By PID.
  size_t prune_at_ = 0;
  std::unique_ptr<Latch> stop_;
  std::thread thread_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_AUTO_ATTACHER_H_
