#include "orchestrator/orchestrator_main.h"

#include "base/clock.h"
#include "base/command.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/systemd.h"
#include "base/worker_thread.h"
#include "orchestrator/options.h"
#include "orchestrator/otlp_forwarder.h"
#include "orchestrator/server.h"
#include "orchestrator/store/schema.h"
#include "orchestrator/trouble_log.h"

namespace stepscope {
namespace {

absl::Status LoadTokens(const std::string& path, Access& access) {
  if (path.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(path));
  const absl::Status status = access.SetTokens(text);
  return {status.code(), absl::StrCat(path, ": ", status.message())};
}

std::string WithPort(const std::string& address, const Server& server) {
  return absl::StrCat(address.substr(0, address.rfind(':') + 1), server.port());
}

void AwaitStop(const SignalReader& signals, const Options& options, Access& access, Api& api) {
  while (true) {
    systemd::FeedWatchdog();
    if (!WaitReadable(signals.fd(), systemd::WatchdogMs())) continue;
    if (signals.Read().ssi_signo != SIGHUP) return;
    const absl::Status status = LoadTokens(options.tokens, access);
    api.switchboard().CheckTokens();
    status.ok() ? Log(Severity::kInfo,
                      options.tokens.empty() ? "no tokens to reload" : "reloaded the tokens")
                : Log(Severity::kError, absl::StrCat("keeping the old tokens: ", status.message()));
  }
}

absl::Status Run(const Options& options) {
  const SignalReader signals({SIGHUP, SIGINT, SIGTERM});
  IgnoreWriteSignals();
  RaiseDescriptorLimit();
  RETURN_IF_ERROR(options.CheckExposure());
  ASSIGN_OR_RETURN(const TlsFiles tls, ReadTlsFiles(options.tls));
  Access access(options.callers(), options.readers);
  RETURN_IF_ERROR(LoadTokens(options.tokens, access));
  ASSIGN_OR_RETURN(const std::unique_ptr<Database> database, Database::Open(options.database));
  RETURN_IF_ERROR(Migrate(*database));

  Api api(database.get(), &access, Api::Role::kOrchestrator);
  ASSIGN_OR_RETURN(const auto traces, OtlpForwarder::Start(options.otlp_traces, OtlpSignal::kTraces,
                                                           database.get(), &api.metrics()));
  ASSIGN_OR_RETURN(const auto profiles,
                   OtlpForwarder::Start(options.otlp_profiles, OtlpSignal::kProfiles,
                                        database.get(), &api.metrics()));
  ASSIGN_OR_RETURN(const auto http, StartHttpServer({options.http, tls}, &api));
  ASSIGN_OR_RETURN(const auto grpc, StartGrpcServer({options.grpc, tls}, &api));
  const WorkerThread health([&, log = TroubleLog("the database")]() mutable {
    const absl::Status status = api.Check();
    log.Note(status);
    grpc->SetHealthy(status.ok());
    return kSecond;
  });
  const WorkerThread retention([&, log = TroubleLog("retention")]() mutable {
    const absl::StatusOr<bool> more = ExpireSome(*database, options.Retention());
    log.Note(more.status());
    return more.value_or(false) ? kMillisecond : kSecond;
  });

  const std::string status = absl::StrCat(
      "storing in ", Database::IsPostgres(options.database) ? "PostgreSQL" : options.database,
      "; gRPC at ", WithPort(options.grpc, *grpc), ", HTTP at http",
      tls.certificate.empty() ? "" : "s", "://", WithPort(options.http, *http));
  Log(Severity::kInfo, status);
  systemd::SayReady(status);
  AwaitStop(signals, options, access, api);
  systemd::SayStopping();
  api.Stop();
  return absl::OkStatus();
}

}  // namespace

int OrchestratorMain(std::span<const std::string> arguments) {
  Options options;
  FlagSet flags(
      "stepscope-orchestrator [OPTIONS]\n\nStores the runs that daemons send, and serves them.\n"
      "SIGHUP makes it read its tokens again.");
  options.AddTo(flags);
  return RunCommand(flags, arguments, {},
                    [&](const std::vector<std::string>&) { return ExitCodeOf(Run(options)); });
}

}  // namespace stepscope
