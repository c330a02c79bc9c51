#ifndef STEPSCOPE_DAEMON_CONFIG_RULE_H_
#define STEPSCOPE_DAEMON_CONFIG_RULE_H_

#include <string>
#include <vector>

#include "proto/control.pb.h"

namespace stepscope {

// What rules look at.
struct ProcessTraits {
  static ProcessTraits Of(int pid);

  std::string executable;
  std::string command;               // Its words, joined by spaces.
  std::vector<std::string> cgroups;  // Its path in each hierarchy.
};

// Processes to attach to unasked. The conditions are shell patterns, and all that are set must
// hold.
struct Rule {
  bool HasCondition() const;
  bool Matches(const ProcessTraits& process) const;
  // Why it probably does not do what its writer meant, on this host; empty if nothing suggests so.
  std::string Doubt() const;

  std::string name;
  std::string executable;  // The whole path if it has a slash, and else the file's name.
  std::string command;
  std::string cgroup;  // It, or one below it.
  std::string unit;    // A service, unless it has another suffix.
  v1::AttachRequest request;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_CONFIG_RULE_H_
