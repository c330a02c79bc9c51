// stepscoped: attaches to processes on request, and exports their steps.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "base/command.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/listener.h"
#include "exporter/grpc_sink.h"

namespace stepscope {
namespace {

struct Flags {
  std::string socket = kDefaultSocket;
  std::string state_dir = "/var/lib/stepscope";
  std::string orchestrator;
};

// The lock lasts as long as the descriptor.
absl::StatusOr<UniqueFd> ClaimStateDir(const std::string& path) {
  std::error_code ignored;  // The open says what is wrong.
  std::filesystem::create_directories(path, ignored);
  UniqueFd lock(open((path + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock.valid()) {
    return WithRemedy(ErrnoError("cannot use the state folder ", path),
                      "give a --state-dir that you may write to");
  }
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return absl::AlreadyExistsError(
        absl::StrCat("another daemon uses ", path, "; give another --state-dir"));
  }
  return lock;
}

absl::Status Run(const Flags& flags) {
  const SignalReader signals({SIGINT, SIGTERM});
  IgnoreWriteSignals();
  RaiseDescriptorLimit();
  ASSIGN_OR_RETURN(Service::Options options, Service::DefaultOptions());
  // Better to learn now than at the first attach that this host cannot do it.
  RETURN_IF_ERROR(KernelProbes::Load(options.features).status());
  ASSIGN_OR_RETURN(const UniqueFd lock, ClaimStateDir(flags.state_dir));
  std::error_code ignored;  // ListenAt says what is wrong.
  std::filesystem::create_directories(std::filesystem::path(flags.socket).parent_path(), ignored);
  ASSIGN_OR_RETURN(const UniqueFd listener, ListenAt(flags.socket));

  std::shared_ptr<GrpcSink> orchestrator;
  if (!flags.orchestrator.empty())
    options.orchestrator = orchestrator = std::make_shared<GrpcSink>(flags.orchestrator);
  options.log = Say;
  Service service(std::move(options));
  Say(absl::StrCat("listening at ", flags.socket, orchestrator ? ", exporting to " : "",
                   flags.orchestrator));
  ServeUntil(listener.get(), signals.fd(), &service);
  unlink(flags.socket.c_str());
  if (orchestrator != nullptr) {
    const GrpcSink::Counts counts = orchestrator->counts();
    Say(absl::StrCat("stopped; batches sent: ", counts.sent,
                     ", never delivered: ", counts.dropped + counts.waiting));
  }
  return absl::OkStatus();
}

int Main(std::span<const std::string> arguments) {
  Flags flags;
  FlagSet set("stepscoped [OPTIONS]\n\nAttaches to processes on request, and exports their steps.");
  set.AddString("--socket PATH", absl::StrCat("where to listen (", flags.socket, ")"),
                &flags.socket);
  set.AddString("--state-dir DIR", absl::StrCat("this daemon's own folder (", flags.state_dir, ")"),
                &flags.state_dir);
  set.AddAddress("--orchestrator HOST:PORT", "send every run there, over gRPC",
                 &flags.orchestrator);
  return RunCommand(set, arguments, {},
                    [&](const std::vector<std::string>&) { return ExitCodeOf(Run(flags)); });
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  return stepscope::Main(std::vector<std::string>(argv + 1, argv + argc));
}
