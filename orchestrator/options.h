#ifndef STEPSCOPE_ORCHESTRATOR_OPTIONS_H_
#define STEPSCOPE_ORCHESTRATOR_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "base/flags.h"
#include "base/tls_files.h"
#include "orchestrator/api/access.h"
#include "orchestrator/store/retention.h"

namespace stepscope {

// The orchestrator's command line.
struct Options {
  // The flags write into this object.
  void AddTo(FlagSet& flags);
  // Refuses what would leave the API open to other hosts by accident. Warns of tokens in the clear.
  absl::Status CheckExposure() const;
  RetentionLimits Retention() const;
  Access::Callers callers() const;

  std::string database = "stepscope.db";
  std::string grpc = "127.0.0.1:7410";
  std::string http = "127.0.0.1:7411";
  std::string otlp_traces;
  std::string otlp_profiles;
  std::string tokens;
  TlsFiles tls;
  bool allow_unauthenticated = false;
  std::set<uint32_t> readers;
  std::optional<int64_t> keep_steps_ns;
  std::optional<int64_t> keep_runs_ns;
  std::optional<int64_t> max_bytes;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_OPTIONS_H_
