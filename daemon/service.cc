#include "daemon/service.h"

#include <algorithm>

#include <sys/mman.h>
#include <unistd.h>
#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"
#include "daemon/dump_request.h"
#include "daemon/host_facts.h"

namespace stepscope {
namespace {

constexpr int kRequestTimeoutMs = 10'000;
constexpr int kFirstProgressMs = 250;
constexpr int kProgressMs = 1000;
constexpr size_t kListedRecordings = 10;

v1::ControlReply ReplyOf(v1::Progress progress) {
  v1::ControlReply reply;
  *reply.mutable_progress() = std::move(progress);
  return reply;
}

v1::Progress Abridged(v1::Progress progress) {
  Abridge(progress.mutable_run());
  progress.mutable_summary()->clear_series();
  progress.clear_warnings();
  progress.clear_typed_warnings();
  progress.clear_live();
  progress.set_pending(ValidUtf8(progress.pending(), 512));
  progress.set_alert(ValidUtf8(progress.alert(), 512));
  progress.set_export_problem(ValidUtf8(progress.export_problem(), 256));
  return progress;
}

}  // namespace

void Service::Serve(UniqueFd connection, const Caller& caller) {
  const absl::Status status = Handle(connection.get(), caller);
  if (status.ok()) return;
  if (absl::IsPermissionDenied(status) && attachments_->state() != nullptr) {
    Log(Severity::kWarning,
        absl::StrCat("refused user ", caller.rights.uid, ": ", status.message()));
  }
  v1::ControlReply reply;
  reply.set_error(Printable(status.message()));
  SendMessage(connection.get(), reply).IgnoreError();  // The caller may have gone.
}

absl::Status Service::Handle(int connection, const Caller& caller) {
  if (FirstReadable({connection, shutdown_.fd()}, kRequestTimeoutMs) != connection) {
    return absl::DeadlineExceededError("no request came; use the stepscope command");
  }
  v1::ControlRequest request;
  std::vector<UniqueFd> descriptors;
  RETURN_IF_ERROR(ReceiveMessage(connection, &request, &descriptors));
  // It has given up waiting, and no longer expects the request to take effect.
  if (HasGone(connection)) return absl::OkStatus();
  descriptors.resize(2);
  if (request.version() != kControlVersion) request.clear_request();
  v1::ControlReply reply;
  if (request.has_attach()) {
    ASSIGN_OR_RETURN(ProcessHandle target, ProcessHandle::Adopt(std::move(descriptors[0])));
    return Attach(
        std::move(target),
        {.request = request.attach(), .rights = caller.rights, .file = std::move(descriptors[1])},
        caller, connection);
  }
  if (request.has_dump()) {
    ASSIGN_OR_RETURN(const ProcessHandle target, ProcessHandle::Adopt(std::move(descriptors[0])));
    return Dump(target, caller, connection);
  }
  if (request.has_detach()) {
    ASSIGN_OR_RETURN(const ProcessHandle target, ProcessHandle::Adopt(std::move(descriptors[0])));
    ASSIGN_OR_RETURN(*reply.mutable_attachments(),
                     Detach(target.pid(), request.detach().run_id(), caller.rights));
  } else if (request.has_list()) {
    *reply.mutable_attachments() = List(caller.rights);
  } else if (request.has_status()) {
    *reply.mutable_host() = ProbeHost(attachments_->kernel());
  } else if (const StateDir* state = attachments_->state();
             request.has_fetch() && state != nullptr) {
    ASSIGN_OR_RETURN(const UniqueFd file,
                     state->kept.Open(caller.rights, request.fetch().run_id()));
    reply.mutable_recording();
    return SendMessage(connection, reply, std::array{file.get()});
  } else {
    return absl::UnimplementedError(
        "the daemon does not know this request; use a stepscope of its version");
  }
  return SendMessage(connection, reply);
}

absl::Status Service::CheckYamaFor(const Caller& caller, const ProcessHandle& target) const {
  if (!caller.rights.everything && attachments_->setup()->config.users.yama &&
      caller.rights.MayTrace(target.pid())) {
    RETURN_IF_ERROR(CheckYama(ReadSysctl("kernel/yama/ptrace_scope").value_or(0),
                              std::ranges::count(ListAncestors(target.pid()), caller.pid) > 0));
  }
  return absl::OkStatus();
}

absl::Status Service::Dump(const ProcessHandle& target, const Caller& caller, int connection) {
  const std::shared_ptr<const Setup> setup = attachments_->setup();
  RETURN_IF_ERROR(
      Admit(setup->config, {caller.rights, 1}, {}, MemoryAccount::SharedBytes()).status());
  RETURN_IF_ERROR(CheckYamaFor(caller, target));
  RETURN_IF_ERROR(CheckTarget(target, caller.rights).status());
  std::unique_lock all(dumps_mutex_);
  std::mutex& own = dump_of_user_[caller.rights.uid];
  all.unlock();
  const std::lock_guard only_one(own);
  if (HasGone(connection)) return absl::OkStatus();
  const MemoryAccount account;
  const MemoryAccount::Scope scope(account);
  const auto spare_bytes = [&] { return setup->config.budget.memory - account.bytes(); };
  ASSIGN_OR_RETURN(const v1::Dump dump, MakeDump(target, {caller.rights, caller.pid,
                                                          setup->config.redaction, spare_bytes}));
  const UniqueFd file(memfd_create("dump", MFD_CLOEXEC));
  RETURN_IF_ERROR(WriteAll(file.get(), dump.SerializeAsString()));
  lseek(file.get(), 0, SEEK_SET);
  v1::ControlReply reply;
  reply.mutable_dump();
  return SendMessage(connection, reply, std::array{file.get()});
}

absl::Status Service::Attach(ProcessHandle target, Order order, const Caller& caller,
                             int connection) {
  if (order.file.valid()) RETURN_IF_ERROR(caller.CheckOutput(order.file.get()));
  RETURN_IF_ERROR(CheckYamaFor(caller, target));
  const bool background = order.request.background();
  const bool live = order.request.live();
  ASSIGN_OR_RETURN(const std::shared_ptr<Attachment> attachment,
                   attachments_->Start(std::move(target), std::move(order)));
  if (!SendMessage(connection, ReplyOf(attachment->progress())).ok()) attachment->Stop();
  if (background) return absl::OkStatus();

  int watched = connection;
  for (int wait_ms = kFirstProgressMs;; wait_ms = live ? kFirstProgressMs : kProgressMs) {
    const int ready = FirstReadable({attachment->done_fd(), watched}, wait_ms);
    if (ready == attachment->done_fd()) break;
    if (ready == connection) {
      // A caller that closes its side, or dies, ends its attachment.
      attachment->Stop();
      watched = -1;
    } else if (HasReadAll(connection)) {
      // Only then, since a suspended caller must find room left for the last message.
      SendMessage(connection, ReplyOf(attachment->progress()), {}, /*may_wait=*/false)
          .IgnoreError();
    }
  }
  return SendMessage(connection, ReplyOf(attachment->progress()));
}

absl::StatusOr<v1::AttachmentList> Service::Detach(int32_t pid, const std::string& run_id,
                                                   const Rights& caller) {
  std::vector<std::shared_ptr<Attachment>> ending = attachments_->Live();
  std::erase_if(ending, [&](const auto& attachment) {
    return attachment->run().pid() != pid || (!run_id.empty() && attachment->run().id() != run_id);
  });
  const bool others_have_some = std::erase_if(ending, [&](const auto& attachment) {
                                  return !caller.Covers(attachment->rights());
                                }) > 0;
  if (ending.empty() && others_have_some && caller.MayTrace(pid)) {
    return absl::PermissionDeniedError(
        absl::StrCat("no permission to end the attachments to process ", pid,
                     ", which are not yours; run stepscope as root (sudo)"));
  }
  if (ending.empty()) {
    return absl::NotFoundError(
        absl::StrCat("nothing is attached to process ", pid, run_id.empty() ? "" : " as that run",
                     caller.everything ? "" : " for you", "; see stepscope list"));
  }
  for (const auto& attachment : ending) attachment->Stop();
  v1::AttachmentList list;
  for (const auto& attachment : ending) {
    WaitReadable(attachment->done_fd(), -1);
    *list.add_attachments() = Abridged(attachment->progress());
  }
  return list;
}

v1::AttachmentList Service::List(const Rights& caller) {
  v1::AttachmentList list;
  for (const auto& attachment : attachments_->Live()) {
    const bool is_own = caller.Covers(attachment->rights());
    // Until it is seen to end, the attachment's pidfd shows that the number is still its target's.
    if (!is_own && (!caller.MayTrace(attachment->run().pid()) || attachment->target_exited()))
      continue;
    v1::Progress& progress = *list.add_attachments() = Abridged(attachment->progress());
    if (is_own) continue;
    // They may name functions of children that are not the caller's.
    progress.clear_pending();
    progress.clear_alert();
  }
  if (const StateDir* state = attachments_->state()) {
    for (v1::KeptRecording& recording : state->kept.List(caller, kListedRecordings)) {
      Abridge(recording.mutable_run());
      *list.add_recordings() = std::move(recording);
    }
  }
  if (const auto setup = attachments_->setup(); setup != nullptr && setup->orchestrator != nullptr)
    list.set_export_problem(ValidUtf8(setup->orchestrator->Problem(), 1024));
  for (v1::Mishap& mishap : attachments_->mishaps().For(caller))
    *list.add_mishaps() = std::move(mishap);
  return list;
}

}  // namespace stepscope
