#include "daemon/daemon_main.h"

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
#include "daemon/extras.h"
#include "daemon/hooks/hook_runner.h"
#include "daemon/hooks/webhook.h"
#include "daemon/listener.h"
#include "daemon/resumption.h"
#include "daemon/uplink.h"

namespace stepscope {
namespace {

constexpr size_t kMaxHostNameBytes = 253;  // As in DNS.

struct Flags {
  std::string socket = kDefaultSocket;
  std::string state_dir = "/var/lib/stepscope";
  std::string config;
  std::string orchestrator;
  std::string host_name;
  bool check = false;
};

// A config that has been found usable, with the ways to the servers that it names.
struct Loaded {
  Config config;
  std::unique_ptr<Client> client;
  std::unique_ptr<SubstraClient> substra;
};

absl::StatusOr<Loaded> LoadConfig(const Flags& flags) {
  ASSIGN_OR_RETURN(Config config, flags.config.empty() ? Config() : Config::Load(flags.config));
  for (const Rule& rule : config.rules) {
    if (const std::string doubt = rule.Doubt(); !doubt.empty())
      Log(Severity::kWarning, absl::StrCat("rule ", rule.name, ": ", doubt));
  }
  // The hook's files may yet come, and profiling does not depend on it.
  for (const Hook& hook : config.hooks) {
    const absl::Status status = CheckHook(hook);
    const std::string trouble = absl::StrCat("hook ", hook.name, " would fail: ", status.message());
    if (!status.ok() && flags.check) return absl::InvalidArgumentError(trouble);
    if (!status.ok()) Log(Severity::kWarning, trouble);
  }
  if (flags.host_name.size() > kMaxHostNameBytes || Printable(flags.host_name) != flags.host_name)
    return absl::InvalidArgumentError("--host-name is no name; give at most 253 printable bytes");
  if (!flags.host_name.empty()) config.host = flags.host_name;
  ClientOptions& options = config.orchestrator.client;
  if (!flags.orchestrator.empty()) options.addresses = flags.orchestrator;
  Loaded loaded{config};
  if (!options.addresses.empty()) {
    ASSIGN_OR_RETURN(loaded.client, Client::Create(options));
  }
  if (!config.substra.address.empty()) {
    ASSIGN_OR_RETURN(loaded.substra, SubstraClient::Create(config.substra));
  }
  return loaded;
}

class Daemon {
 public:
  Daemon(const Flags& flags, Attachments::Options options, UniqueFd socket)
      : flags_(flags),
        extras_(options.state),
        attachments_(std::move(options)),
        listener_(std::move(socket), &service_) {}

  void Run(Loaded loaded, const SignalReader& signals, std::map<std::string, UniqueFd> held_files) {
    Configure(std::move(loaded.config), std::move(loaded.substra));
    if (const absl::Status bpf = attachments_.kernel().Prepare().status(); !bpf.ok()) {
      Log(Severity::kWarning,
          absl::StrCat("working without BPF (", bpf.message(), "); see stepscope doctor"));
    }
    ResumeSaved(attachments_, std::move(held_files));
    Connect(std::move(loaded.client));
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
    if (spool_ == nullptr) return;
    const Spool::Counts counts = spool_->counts();
    Log(Severity::kInfo,
        absl::StrCat("stopped; batches delivered: ", counts.delivered,
                     ", dropped: ", counts.dropped + counts.only_in_memory,
                     ", left in the spool: ", counts.waiting - counts.only_in_memory));
  }

 private:
  // There is one spool, so what waits in it goes to whichever orchestrator the config names next.
  void Configure(Config config, std::unique_ptr<SubstraClient> substra) {
    extras_.Configure(config, std::move(substra));
    const auto limit = static_cast<uint64_t>(config.orchestrator.spool);
    const bool exports = !config.orchestrator.client.addresses.empty();
    if (exports && spool_ == nullptr) {
      std::vector<std::string> complaints;
      spool_ = std::make_shared<Spool>(attachments_.state()->spool_folder, Spool::Limits{limit},
                                       &complaints);
      for (const std::string& complaint : complaints) Log(Severity::kWarning, complaint);
    }
    if (spool_ != nullptr) spool_->SetLimit(limit);
    attachments_.Configure(
        std::make_shared<const Setup>(Setup{std::move(config), exports ? spool_ : nullptr,
                                            std::bind_front(&Extras::SinksFor, &extras_)}));
  }

  void Connect(std::unique_ptr<Client> client) {
    uplink_.reset();
    if (client != nullptr) uplink_.emplace(std::move(client), spool_.get(), &attachments_);
  }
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
    absl::StatusOr<Loaded> loaded = LoadConfig(flags_);
    if (!loaded.ok()) {
      const std::string fault = absl::StrCat("keeping the old config: ", loaded.status().message());
      Log(Severity::kError, fault);
      return systemd::SayReady(fault);
    }
    attacher_.Stop();
    Configure(std::move(loaded->config), std::move(loaded->substra));
    Connect(std::move(loaded->client));
    attacher_.Start();
    Log(Severity::kInfo, "reloaded; " + Status());
    systemd::SayReady(Status());
  }

  std::string Status() const {
    const std::shared_ptr<const Setup> setup = attachments_.setup();
    const std::string& address = setup->config.orchestrator.client.addresses;
    return absl::StrCat("listening at ", flags_.socket, " with ",
                        Plural(setup->config.rules.size(), "rule"),
                        address.empty() ? "" : ", exporting to ", address);
  }

  const Flags& flags_;
  Extras extras_;
  Attachments attachments_;
  Service service_{&attachments_};
  Listener listener_;
  AutoAttacher attacher_{&attachments_};
  std::shared_ptr<Spool> spool_;  // Null until a config names an orchestrator.
  std::optional<Uplink> uplink_;
};

absl::Status Run(const Flags& flags) {
  std::map<std::string, UniqueFd> held_files = systemd::TakeHeld();
  const SignalReader signals({SIGHUP, SIGINT, SIGTERM});
  UseSystemResolver();
  ASSIGN_OR_RETURN(Loaded loaded, LoadConfig(flags));
  if (flags.check) {
    std::cout << loaded.config.ToString();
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
  Daemon(flags, {features, &state}, std::move(socket))
      .Run(std::move(loaded), signals, std::move(held_files));
  return absl::OkStatus();
}

}  // namespace

int DaemonMain(std::span<const std::string> arguments) {
  if (arguments.size() == 1 && arguments[0] == kPostWebhookArgument) return PostWebhookMain();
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
  set.Add("--orchestrator HOST:PORT", "send every run there, whatever the config's address is",
          AddressesSetter(&flags.orchestrator));
  set.AddString("--host-name NAME", "the host's name, for a daemon in a container",
                &flags.host_name);
  return RunCommand(set, arguments, {}, [&](const std::vector<std::string>&) {
    const absl::Status status = Run(flags);
    if (!status.ok()) Log(Severity::kError, status.message());
    return status.ok() ? 0 : kExitFailure;
  });
}

}  // namespace stepscope
