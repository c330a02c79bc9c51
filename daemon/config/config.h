#ifndef STEPSCOPE_DAEMON_CONFIG_CONFIG_H_
#define STEPSCOPE_DAEMON_CONFIG_CONFIG_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/host.h"
#include "base/redaction.h"
#include "daemon/config/attach_options.h"
#include "daemon/config/hook.h"
#include "daemon/config/rule.h"
#include "exporter/client_options.h"
#include "exporter/substra/options.h"

namespace stepscope {

// The daemon's config file. packaging/stepscoped.conf explains each key.
struct Config {
  // An error names the line and the remedy.
  static absl::StatusOr<Config> Parse(absl::string_view text);
  static absl::StatusOr<Config> Load(const std::string& path);

  // As a file that gives the same config.
  std::string ToString() const;

  // Whether a run that a rule or the variable has started is still asked for, with those options.
  bool StillWants(v1::Origin origin, const std::string& trigger,
                  const v1::AttachRequest& request) const;

  struct Daemon {
    int64_t memory = 2'000'000'000;
    int64_t keep = 1'000'000'000;
    bool environment = true;
  } daemon;

  struct Orchestrator {
    ClientOptions client;  // There is none if it has no address.
    int64_t spool = 1'000'000'000;
    std::string node;
    bool allow_attach = false;
  } orchestrator;

  struct Budget {
    double cpu = 0.01;
    int64_t memory = 250'000'000;
    double max_cpu = 0.5;
    int64_t max_hz = kMaxHz;
  } budget;

  struct Users {
    bool allow = true;
    bool yama = true;
    int64_t max_attachments = 8;
    int64_t max_hz = 2000;
  } users;

  // It has no key, since one file may serve all nodes. The flag --host-name sets it.
  std::string host = HostName();
  Redaction redaction;
  SubstraOptions substra;
  std::vector<Rule> rules;
  std::vector<Hook> hooks;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_CONFIG_CONFIG_H_
