#ifndef STEPSCOPE_DAEMON_AUTO_ATTACHER_H_
#define STEPSCOPE_DAEMON_AUTO_ATTACHER_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <thread>

#include "daemon/service.h"

namespace stepscope {

// Attaches, on a thread of its own, to the processes that a rule matches or that have STEPSCOPE in
// their environment: to those that run now, and to others as they exec.
class AutoAttacher {
 public:
  // The rules that have been applied to a process, and the values of the variable.
  struct Handled {
    uint64_t start_ticks = 0;
    std::set<std::pair<v1::Origin, std::string>> triggers;
  };
  // By PID. It is passed from one attacher to the next, so that a reload undoes no detach.
  using History = std::map<int32_t, Handled>;

  // It follows the setup that `attachments` has now.
  AutoAttacher(Attachments* attachments, Service* service, History* history);
  ~AutoAttacher();

 private:
  void Watch();
  // False if the process is still in the middle of its exec.
  bool Examine(int32_t pid);
  // Whether neither the process nor an ancestor, whose run has it too, has had this trigger.
  bool IsNew(int32_t pid, v1::Origin origin, const std::string& trigger);
  void AttachForVariable(const ProcessHandle& process, const std::string& value);
  void Attach(const ProcessHandle& process, Order order, const std::string& label);

  Attachments* attachments_;
  Service* service_;
  History& history_;
  size_t prune_at_ = 0;
  const std::shared_ptr<const Setup> setup_;
  const Latch stop_;
  std::thread thread_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_AUTO_ATTACHER_H_
