#include <iostream>

#include "base/command.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "orchestrator/net/acceptor.h"
#include "orchestrator/server.h"
#include "orchestrator/store/import.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading_options.h"
#include "tools/cli/scratch_store.h"
#include "tools/cli/sudo_user.h"

namespace stepscope {
namespace {

constexpr char kUsualAddress[] = "127.0.0.1:7412";

absl::Status Load(const std::string& path, Database& database, const SignalReader& signals,
                  ReadingOptions& reading, std::map<std::string, std::string>* names_by_run) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenRecording(path));
  RunImport import(&database);
  absl::Status stored;
  ASSIGN_OR_RETURN(
      const RecordingState state, ReadRecording(file.get(), path, [&](const v1::Batch& batch) {
        names_by_run->try_emplace(batch.run().id(), ValidUtf8(path, PATH_MAX));
        if (WaitReadable(signals.fd(), 0)) stored.Update(absl::CancelledError("interrupted"));
        if (stored.ok())
          reading.Visit(batch, [&](const v1::Batch& read) { stored = import.Add(read); });
      }));
  if (stored.ok()) stored = import.Finish();
  if (!state.remark.empty()) Say(state.remark);
  return stored.ok() || absl::IsCancelled(stored) ? stored
                                                  : WithRemedy(stored, "view needs room in TMPDIR");
}

absl::StatusOr<std::unique_ptr<Server>> Listen(const std::string& address, Api* api) {
  auto server = StartHttpServer({address.empty() ? kUsualAddress : address}, api);
  if (server.ok()) return server;
  if (address.empty()) return StartHttpServer({"127.0.0.1:0"}, api);
  return absl::UnavailableError("cannot listen at " + address +
                                "; give --listen a free port on an address of this host");
}

absl::Status View(const std::vector<std::string>& paths, const std::string& address,
                  ReadingOptions& reading) {
  const SignalReader signals({SIGHUP, SIGINT, SIGTERM});
  IgnoreWriteSignals();
  ASSIGN_OR_RETURN(const auto store, ScratchStore::Create());
  std::map<std::string, std::string> names_by_run;
  for (const std::string& path : paths)
    RETURN_IF_ERROR(Load(path, store->database(), signals, reading, &names_by_run));

  const bool is_open = !address.empty() && ReachesOtherHosts(address);
  if (is_open) Say("anyone who can reach " + address + " can read the recording");
  const Access access(is_open ? Access::Callers::kAnyone : Access::Callers::kLocalUsers,
                      {SudoUser::Get().value_or(SudoUser()).uid});
  RaiseDescriptorLimit();
  Api api(&store->database(), &access, Api::Role::kViewer);
  api.set_files(std::move(names_by_run));
  ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Listen(address, &api));
  std::cout << "http://" << (address.empty() ? "127.0.0.1" : address.substr(0, address.rfind(':')))
            << ':' << server->port() << "/\n"
            << std::flush;
  Say("open that address in a browser; Ctrl-C ends this");
  signals.Read();
  api.Stop();
  return absl::OkStatus();
}

}  // namespace

int ViewMain(std::span<const std::string> arguments) {
  std::string address;
  FlagSet flags(
      "stepscope view FILE... [OPTIONS]\n\nServes the dashboard for recordings, and prints its "
      "address.");
  flags.AddAddress("--listen HOST:PORT",
                   absl::StrCat("where to serve (", kUsualAddress, ", or else a free port)"),
                   &address);
  ReadingOptions reading;
  reading.AddTo(flags);
  return RunCommand(flags, arguments, {"FILE..."}, [&](const auto& operands) {
    return ExitCodeOf(View(operands, address, reading));
  });
}

}  // namespace stepscope
