#include "orchestrator/options.h"

#include <pwd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/systemd.h"
#include "base/text.h"
#include "orchestrator/net/acceptor.h"

namespace stepscope {
namespace {

constexpr int64_t kDayNs = kSecond * 24 * 3600;

FlagSet::Setter LimitSetter(std::optional<int64_t> (*parse)(absl::string_view), int64_t least,
                            const char* wanted, std::optional<int64_t>* out) {
  return [=](const std::string& value) {
    *out = value == "none" ? 0 : parse(value);
    return value == "none" || *out >= least ? "" : wanted;
  };
}

}  // namespace

void Options::AddTo(FlagSet& flags) {
  constexpr char kAge[] = "a time of 1s or more, such as 12h or 30d, or none for no limit";
  flags.AddString("--db FILE", absl::StrCat("a SQLite file, or postgresql://... (", database, ")"),
                  &database);
  flags.AddAddress("--grpc HOST:PORT", absl::StrCat("for daemons and gRPC clients (", grpc, ")"),
                   &grpc);
  flags.AddAddress("--http HOST:PORT",
                   absl::StrCat("for the dashboard, the JSON API and /metrics (", http, ")"),
                   &http);
  flags.Add("--keep-steps TIME", "roll older steps up into hourly summaries (30d)",
            LimitSetter(ParseDuration, kSecond, kAge, &keep_steps_ns));
  flags.Add("--keep-runs TIME", "remove a run this long after its last batch (365d)",
            LimitSetter(ParseDuration, kSecond, kAge, &keep_runs_ns));
  flags.Add("--max-size SIZE", "roll the oldest steps up beyond it (SQLite 10GB, PostgreSQL none)",
            LimitSetter(ParseBytes, 1'000'000, "a size of 1MB or more, such as 50GB, or none",
                        &max_bytes));
  flags.AddString("--otlp-traces URL",
                  "send steps as spans, to http://HOST:4318 or grpc://HOST:4317", &otlp_traces);
  flags.AddString("--otlp-profiles URL", "send samples as OTLP profiles, likewise", &otlp_profiles);
  flags.Add("--reader USER", "without tokens, let this local user read all runs; can be repeated",
            [this](const std::string& name) {
              const passwd* user = getpwnam(name.c_str());
              uint32_t uid = user == nullptr ? 0 : user->pw_uid;
              if (user == nullptr && !absl::SimpleAtoi(name, &uid))
                return "the name or number of a user of this host";
              readers.insert(uid);
              return "";
            });
  flags.AddString("--tokens FILE", "require bearer tokens: lines of NAME RIGHTS TOKEN", &tokens);
  flags.AddString("--tls-cert FILE", "use TLS on both ports, with this PEM chain",
                  &tls.certificate);
  flags.AddString("--tls-key FILE", "its key", &tls.key);
  flags.AddString("--tls-client-ca FILE", "require client certificates from this authority",
                  &tls.ca);
  flags.AddSwitch("--allow-unauthenticated",
                  "let anyone who can connect do anything, also beyond loopback",
                  &allow_unauthenticated);
}

absl::Status Options::CheckExposure() const {
  if (!tls.ca.empty() && tls.certificate.empty())
    return absl::InvalidArgumentError("--tls-client-ca needs TLS; add --tls-cert and --tls-key");
  for (const std::string& address : {grpc, http}) {
    if (!ReachesOtherHosts(address)) continue;
    if (tokens.empty() && tls.ca.empty() && !allow_unauthenticated) {
      return absl::FailedPreconditionError(absl::StrCat(
          address,
          " is beyond loopback, where anyone could read runs and attach to nodes; give "
          "--tokens or --tls-client-ca, or else --allow-unauthenticated"));
    }
    if (!tokens.empty() && tls.certificate.empty()) {
      Log(Severity::kWarning, absl::StrCat("tokens cross the network to ", address,
                                           " in the clear; add --tls-cert and --tls-key"));
    }
  }
  return absl::OkStatus();
}

Access::Callers Options::callers() const {
  if (!tls.ca.empty()) return Access::Callers::kCertified;
  return allow_unauthenticated ? Access::Callers::kAnyone : Access::Callers::kLocalUsers;
}

RetentionLimits Options::Retention() const {
  const int64_t runs_ns = keep_runs_ns.value_or(365 * kDayNs);
  const int64_t steps_ns =
      keep_steps_ns.value_or(std::min(30 * kDayNs, runs_ns == 0 ? INT64_MAX : runs_ns));
  return {steps_ns, runs_ns,
          max_bytes.value_or(Database::IsPostgres(database) ? 0 : 10'000'000'000)};
}

}  // namespace stepscope
