#include "daemon/fleet_link.h"

#include <sys/utsname.h>

#include <mutex>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/process_list.h"
#include "daemon/service.h"
#include "proto/fleet.grpc.pb.h"

namespace stepscope {
namespace {

constexpr uint64_t kMegabyte = 1'000'000;
constexpr size_t kMaxPendingBytes = 512;

const std::string& Instance() {
  static const auto& instance =
      *new std::string(absl::StrFormat("%08x%08x", std::random_device()(), std::random_device()()));
  return instance;
}

bool IsSearching(const v1::Progress& progress) {
  return !progress.pending().empty() || progress.summary().step_count() == 0;
}

}  // namespace

v1::NodeStatus FleetLink::Status() const {
  const std::shared_ptr<const Setup> setup = attachments_->setup();
  const Config::Orchestrator& config = setup->config.orchestrator;
  utsname host{};
  uname(&host);
  v1::NodeStatus status;
  status.set_name(Printable(config.node.empty() ? setup->config.host : config.node));
  status.set_instance(Instance());
  status.set_profiler_version(kVersion);
  status.set_kernel_release(Printable(host.release));
  status.set_allows_attach(config.allow_attach);
  for (const auto& attachment : attachments_->Live()) {
    const v1::Progress progress = attachment->progress();
    if (IsSearching(progress)) {
      v1::NodeStatus::Search& search = *status.add_searches();
      search.set_run_id(progress.run().id());
      search.set_pending(ValidUtf8(progress.pending(), kMaxPendingBytes));
    }
    v1::Run& run = *status.add_runs() = progress.run();
    // What is discovered would make the status larger, and have it sent again.
    *run.mutable_series() = attachment->run().series();
    Abridge(&run);
    const std::string command = ValidUtf8(absl::StrJoin(run.command(), " "), 128);
    run.clear_command();
    run.add_command(command);
  }
  const Spool::Counts counts = spool_->counts();
  status.set_spool_bytes(counts.bytes / kMegabyte * kMegabyte);
  status.set_dropped_batch_count(counts.dropped);
  return status;
}

absl::Status FleetLink::Obey(const v1::NodeCommand& command, v1::CommandResult* result) {
  const std::shared_ptr<const Setup> setup = attachments_->setup();
  if (!setup->config.orchestrator.allow_attach) {
    return absl::PermissionDeniedError(
        "the node takes no commands from its orchestrator; set allow_attach = yes under "
        "[orchestrator] in its config");
  }
  if (command.has_detach()) {
    ASSIGN_OR_RETURN(
        const v1::AttachmentList ended,
        Service(attachments_).Detach(command.detach().pid(), command.detach().run_id(), Rights()));
    *result->mutable_attachments() = ended.attachments();
    return absl::OkStatus();
  }
  if (command.has_list_processes()) {
    *result->mutable_processes() =
        ListNodeProcesses(command.list_processes().search(), setup->config.redaction);
    return absl::OkStatus();
  }
  if (!command.has_attach()) {
    return absl::UnimplementedError("the node does not know this command; upgrade its stepscoped");
  }
  ASSIGN_OR_RETURN(ProcessHandle target, ProcessHandle::Open(command.attach().pid()));
  Order order{command.attach().options(), Rights(), v1::ORIGIN_ORCHESTRATOR, command.caller()};
  order.request.set_background(true);
  order.request.clear_launch();
  ASSIGN_OR_RETURN(const auto attachment, attachments_->Start(std::move(target), std::move(order)));
  *result->add_attachments() = attachment->progress();
  return absl::OkStatus();
}

int64_t FleetLink::Converse() {
  Client::Call call(client_, 0);
  const auto stub = call.Stub<v1::NodeService>();
  const auto stream = stub->Control(call.context());
  const int64_t start_ns = MonotonicNow();
  std::mutex writing;  // Guards the stream's writes and `told`.
  std::string told;
  const auto tell_status = [&] {
    const std::lock_guard lock(writing);
    v1::NodeMessage message;
    *message.mutable_status() = Status();
    const std::string before = std::exchange(told, message.SerializeAsString());
    if (before != told) stream->Write(message);
    return kSecond;
  };
  {
    const WorkerThread teller(tell_status);
    for (v1::NodeCommand command; stream->Read(&command);) {
      v1::NodeMessage message;
      v1::CommandResult& result = *message.mutable_result();
      const absl::Status outcome = Obey(command, &result);
      if (!outcome.ok()) {
        Log(Severity::kWarning,
            absl::StrCat("refused a command of the orchestrator's: ", outcome.message()));
      }
      result.set_id(command.id());
      result.set_code(outcome.raw_code());
      result.set_error(ValidUtf8(outcome.message(), 4096));
      tell_status();  // So that the caller finds the node as its command has left it.
      const std::lock_guard lock(writing);
      stream->Write(message);
    }
  }
  const absl::Status status = call.Finish(stream->Finish());
  if (MonotonicNow() - start_ns > 10 * kSecond) backoff_.Reset();
  // Otherwise a wrong token or address would show only with the first run.
  if (!absl::IsCancelled(status) && std::exchange(said_, status.code()) != status.code())
    Log(Severity::kWarning, absl::StrCat("not connected, and trying again: ", status.message()));
  return backoff_.NextNs();
}

}  // namespace stepscope
