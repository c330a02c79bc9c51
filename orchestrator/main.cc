// stepscope-orchestrator: stores the runs that daemons send, and serves them.
#include "absl/strings/match.h"
#include "base/command.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/systemd.h"
#include "orchestrator/http_api.h"
#include "orchestrator/ingest_server.h"

namespace stepscope {
namespace {

struct Flags {
  std::string database = "stepscope.db";
  std::string grpc = "127.0.0.1:7410";
  std::string http = "127.0.0.1:7411";
};

std::string WithPort(const std::string& address, const Server& server) {
  return absl::StrCat(address.substr(0, address.rfind(':') + 1), server.port());
}

absl::Status Run(const Flags& flags) {
  const SignalReader signals({SIGHUP, SIGINT, SIGTERM});
  IgnoreWriteSignals();
  RaiseDescriptorLimit();
  if (absl::StrContains(flags.database, "://")) {
    return absl::UnimplementedError("this version stores runs in SQLite only; give --db a file");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, OpenSqliteStore(flags.database));
  ASSIGN_OR_RETURN(const std::unique_ptr<Server> ingest,
                   StartIngestServer(flags.grpc, store.get()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Server> http, StartHttpServer(flags.http, store.get()));
  const std::string status = absl::StrCat("gRPC at ", WithPort(flags.grpc, *ingest),
                                          ", HTTP at http://", WithPort(flags.http, *http));
  Log(Severity::kInfo, status);
  systemd::SayReady(status);
  // It has nothing to reload on SIGHUP.
  while (!WaitReadable(signals.fd(), systemd::WatchdogMs()) || signals.Read().ssi_signo == SIGHUP) {
    if (store->Check().ok()) systemd::FeedWatchdog();
  }
  systemd::SayStopping();
  return absl::OkStatus();
}

int Main(std::span<const std::string> arguments) {
  Flags flags;
  FlagSet set(
      "stepscope-orchestrator [OPTIONS]\n\nStores the runs that daemons send, and serves them. It "
      "has no authentication:\nwhoever can reach its ports can read and add runs.");
  set.AddString("--db FILE", absl::StrCat("the SQLite database (", flags.database, ")"),
                &flags.database);
  set.AddAddress("--grpc HOST:PORT", absl::StrCat("where daemons send (", flags.grpc, ")"),
                 &flags.grpc);
  set.AddAddress("--http HOST:PORT", absl::StrCat("where the API is served (", flags.http, ")"),
                 &flags.http);
  return RunCommand(set, arguments, {},
                    [&](const std::vector<std::string>&) { return ExitCodeOf(Run(flags)); });
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  return stepscope::Main(std::vector<std::string>(argv + 1, argv + argc));
}
