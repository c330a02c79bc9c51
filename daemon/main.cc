// stepscoped: attaches to processes, on request or by rule, and exports their steps.
#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "base/command.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"
#include "collector/perf/perf_open.h"
#include "daemon/auto_attacher.h"
#include "daemon/listener.h"
#include "daemon/resumption.h"
#include "exporter/grpc_sink.h"

namespace stepscope {
namespace {

struct Flags {
  std::string socket = kDefaultSocket;
  std::string state_dir = "/var/lib/stepscope";
  std::string config;
  std::string orchestrator;
  bool check = false;
};

absl::StatusOr<Config> LoadConfig(const Flags& flags) {
  ASSIGN_OR_RETURN(Config config, flags.config.empty() ? Config() : Config::Load(flags.config));
  for (const Rule& rule : config.rules) {
    if (const std::string doubt = rule.Doubt(); !doubt.empty())
      Log(Severity::kWarning, absl::StrCat("rule ", rule.name, ": ", doubt));
  }
  if (!flags.orchestrator.empty()) config.daemon.orchestrator = flags.orchestrator;
  return config;
}

// The sink stays, with the batches that wait in it, for as long as its address does.
std::shared_ptr<const Setup> MakeSetup(Config config, const Setup* before) {
  Setup setup{std::move(config)};
  const std::string& address = setup.config.daemon.orchestrator;
  if (before != nullptr && before->config.daemon.orchestrator == address) {
    setup.orchestrator = before->orchestrator;
  } else if (!address.empty()) {
    setup.orchestrator = std::make_shared<GrpcSink>(address);
  }
  return std::make_shared<const Setup>(std::move(setup));
}

class Daemon {
 public:
  Daemon(const Flags& flags, Attachments::Options options, UniqueFd socket)
      : flags_(flags), attachments_(std::move(options)), listener_(std::move(socket), &service_) {}

  void Run(const SignalReader& signals, std::map<std::string, UniqueFd> held_files) {
    if (const absl::Status bpf = attachments_.kernel().Prepare().status(); !bpf.ok()) {
      Log(Severity::kWarning,
          absl::StrCat("working without BPF (", bpf.message(), "); see stepscope doctor"));
    }
    ResumeSaved(attachments_, std::move(held_files));
    attacher_.Start();
    Log(Severity::kInfo, Status());
    systemd::SayReady(Status());
    Serve(signals);
    systemd::SayStopping();
    unlink(flags_.socket.c_str());
    listener_.Close();
    attacher_.Stop();
    service_.Shutdown();
    attachments_.Shutdown();
    const auto sink = std::static_pointer_cast<GrpcSink>(attachments_.setup()->orchestrator);
    if (sink == nullptr) return;
    const GrpcSink::Counts counts = sink->counts();
    Log(Severity::kInfo, absl::StrCat("stopped; batches sent: ", counts.sent,
                                      ", never delivered: ", counts.dropped + counts.waiting));
  }

 private:
  void Serve(const SignalReader& signals) {
    const int watchdog_ms = systemd::WatchdogMs();
    while (true) {
      const int ready = FirstReadable({signals.fd(), listener_.fd()}, watchdog_ms);
      if (ready == listener_.fd()) listener_.Accept();
      if (ready == signals.fd()) {
        if (signals.Read().ssi_signo != SIGHUP) return;
        Reload();
      }
      if (watchdog_ms < 0) continue;
      attachments_.Live();  // It would not return if they were stuck.
      systemd::FeedWatchdog();
    }
  }

  void Reload() {
    systemd::SayReloading();
    absl::StatusOr<Config> config = LoadConfig(flags_);
    if (!config.ok()) {
      const std::string fault = absl::StrCat("keeping the old config: ", config.status().message());
      Log(Severity::kError, fault);
      return systemd::SayReady(fault);
    }
    attacher_.Stop();
    attachments_.Configure(MakeSetup(*std::move(config), attachments_.setup().get()));
    attacher_.Start();
    Log(Severity::kInfo, "reloaded; " + Status());
    systemd::SayReady(Status());
  }

  std::string Status() const {
    const std::shared_ptr<const Setup> setup = attachments_.setup();
    const std::string& address = setup->config.daemon.orchestrator;
    return absl::StrCat("listening at ", flags_.socket, " with ",
                        Plural(setup->config.rules.size(), "rule"),
                        address.empty() ? "" : ", exporting to ", address);
  }

  const Flags& flags_;
  Attachments attachments_;
  Service service_{&attachments_};
  Listener listener_;
  AutoAttacher attacher_{&attachments_};
};

absl::Status Run(const Flags& flags) {
  std::map<std::string, UniqueFd> held_files = systemd::TakeHeld();
  const SignalReader signals({SIGHUP, SIGINT, SIGTERM});
  ASSIGN_OR_RETURN(Config config, LoadConfig(flags));
  if (flags.check) {
    std::cout << config.ToString();
    return absl::OkStatus();
  }
  IgnoreWriteSignals();
  RaiseDescriptorLimit();
  ASSIGN_OR_RETURN(const KernelFeatures features, KernelFeatures::FromEnvironment());
  if (!OpenIdleEvent().valid()) {
    return WithRemedy(ErrnoError("this host lets the daemon open no perf event"),
                      "give it CAP_SYS_ADMIN, or set the sysctl kernel.perf_event_paranoid to 2");
  }
  ASSIGN_OR_RETURN(const StateDir state, StateDir::Claim(flags.state_dir));
  std::error_code ignored;  // ListenAt says what is wrong.
  std::filesystem::create_directories(std::filesystem::path(flags.socket).parent_path(), ignored);
  ASSIGN_OR_RETURN(UniqueFd socket, ListenAt(flags.socket));
  Daemon(flags, {features, &state, MakeSetup(std::move(config), nullptr)}, std::move(socket))
      .Run(signals, std::move(held_files));
  return absl::OkStatus();
}

int Main(std::span<const std::string> arguments) {
  Flags flags;
  FlagSet set(
      "stepscoped [OPTIONS]\n\nAttaches to processes, on request or by rule, and exports their "
      "steps.\nSIGHUP makes it read its config again.");
  set.AddString("--config FILE", "its rules and limits (none: the defaults)", &flags.config);
  set.AddSwitch("--check", "print the config as it would be used, and exit", &flags.check);
  set.AddString("--socket PATH", absl::StrCat("where to listen (", flags.socket, ")"),
                &flags.socket);
  set.AddString("--state-dir DIR", absl::StrCat("this daemon's own folder (", flags.state_dir, ")"),
                &flags.state_dir);
  set.AddAddress("--orchestrator HOST:PORT", "send every run there, whatever the config says",
                 &flags.orchestrator);
  return RunCommand(set, arguments, {}, [&](const std::vector<std::string>&) {
    const absl::Status status = Run(flags);
    if (!status.ok()) Log(Severity::kError, status.message());
    return status.ok() ? 0 : kExitFailure;
  });
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  return stepscope::Main(std::vector<std::string>(argv + 1, argv + argc));
}
