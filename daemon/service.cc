#include "daemon/service.h"

#include <unistd.h>

#include <cstdlib>

#include "base/status.h"
#include "base/text.h"
#include "exporter/recording.h"

namespace stepscope {
namespace {

constexpr int kRequestTimeoutMs = 10'000;
constexpr int kProgressMs = 250;

v1::ControlReply ReplyOf(v1::Progress progress) {
  v1::ControlReply reply;
  *reply.mutable_progress() = std::move(progress);
  return reply;
}

absl::Status CheckTarget(const ProcessHandle& target) {
  if (target.pid() == getpid()) {
    return absl::InvalidArgumentError(
        "a profiler cannot attach to itself; profile it from a second one");
  }
  if (target.is_kernel_thread()) {
    return absl::InvalidArgumentError(
        absl::StrCat(target.pid(), " is a kernel thread; give the PID of a program"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Service::Options> Service::DefaultOptions() {
  Options options;
  if (const char* names = std::getenv("STEPSCOPE_WITHOUT")) {
    ASSIGN_OR_RETURN(options.features, KernelFeatures::Without(names));
  }
  return options;
}

void Service::Serve(UniqueFd connection) {
  const absl::Status status = Handle(connection);
  if (status.ok()) return;
  v1::ControlReply reply;
  reply.set_error(Printable(status.message()));
  SendMessage(connection.get(), reply).IgnoreError();  // The caller may have gone.
}

void Service::Shutdown() { shutdown_.Raise(); }

absl::Status Service::Handle(UniqueFd& connection) {
  if (FirstReadable({connection.get(), shutdown_.fd()}, kRequestTimeoutMs) != connection.get()) {
    return absl::DeadlineExceededError("no request came; use the stepscope command");
  }
  v1::ControlRequest request;
  std::vector<UniqueFd> descriptors;
  RETURN_IF_ERROR(ReceiveMessage(connection.get(), &request, &descriptors));
  descriptors.resize(2);
  if (request.version() != kControlVersion ||
      request.request_case() == v1::ControlRequest::REQUEST_NOT_SET) {
    return absl::UnimplementedError(
        "the daemon does not know this request; use a stepscope of its version");
  }
  v1::ControlReply reply;
  if (request.has_list()) {
    v1::AttachmentList* list = reply.mutable_attachments();
    for (const auto& attachment : Attachments()) *list->add_attachments() = attachment->progress();
    return SendMessage(connection.get(), reply);
  }
  ASSIGN_OR_RETURN(ProcessHandle target, ProcessHandle::Adopt(std::move(descriptors[0])));
  if (request.has_attach()) {
    return Attach(request.attach(), std::move(target), std::move(descriptors[1]), connection);
  }
  ASSIGN_OR_RETURN(reply, Detach(target.pid()));
  return SendMessage(connection.get(), reply);
}

absl::Status Service::Attach(const v1::AttachRequest& request, ProcessHandle target,
                             UniqueFd recording, UniqueFd& connection) {
  RETURN_IF_ERROR(CheckTarget(target));
  ASSIGN_OR_RETURN(RunSettings settings, RunSettings::From(request, target.pid()));
  std::vector<std::shared_ptr<BatchSink>> sinks;
  if (recording.valid()) sinks.push_back(MakeRecordingWriter(std::move(recording)));
  if (options_.orchestrator != nullptr) sinks.push_back(options_.orchestrator);
  if (sinks.empty()) {
    return absl::FailedPreconditionError(
        "nothing would keep the steps; add -o FILE, or start the daemon with --orchestrator");
  }
  ASSIGN_OR_RETURN(std::shared_ptr<KernelProbes> kernel, Kernel());
  ASSIGN_OR_RETURN(
      const std::shared_ptr<Attachment> attachment,
      Attachment::Start(kernel, std::move(target), std::move(settings), std::move(sinks)));
  kernel.reset();  // The programs are unloaded as soon as the last collector has finished.
  {
    const std::lock_guard lock(mutex_);
    attachments_.push_back(attachment);
  }
  const std::string label =
      absl::StrCat("run ", attachment->progress().run().id(), " of process ", attachment->pid());
  options_.log(label + " started");
  if (!SendMessage(connection.get(), ReplyOf(attachment->progress())).ok()) attachment->Stop();
  if (request.background()) connection.Reset();

  // A caller that closes its side, or dies, ends its attachment.
  while (FirstReadable({attachment->done_fd(), connection.get(), shutdown_.fd()},
                       connection.valid() ? kProgressMs : -1) < 0) {
    SendMessage(connection.get(), ReplyOf(attachment->progress()), {}, /*may_wait=*/false)
        .IgnoreError();
  }
  attachment->Stop();
  WaitReadable(attachment->done_fd(), -1);
  {
    const std::lock_guard lock(mutex_);
    std::erase(attachments_, attachment);
  }
  const v1::Progress last = attachment->progress();
  options_.log(absl::StrCat(label, " ended with ", Plural(last.summary().step_count(), "step"),
                            last.end().error().empty() ? "" : ": ", last.end().error(),
                            last.export_problem().empty() ? "" : "; ", last.export_problem()));
  return connection.valid() ? SendMessage(connection.get(), ReplyOf(last)) : absl::OkStatus();
}

absl::StatusOr<v1::ControlReply> Service::Detach(int32_t pid) {
  std::vector<std::shared_ptr<Attachment>> ending = Attachments();
  std::erase_if(ending, [pid](const auto& attachment) { return attachment->pid() != pid; });
  if (ending.empty()) {
    return absl::NotFoundError(
        absl::StrCat("nothing is attached to process ", pid, "; see stepscope list"));
  }
  for (const auto& attachment : ending) attachment->Stop();
  v1::ControlReply reply;
  for (const auto& attachment : ending) {
    WaitReadable(attachment->done_fd(), -1);
    *reply.mutable_attachments()->add_attachments() = attachment->progress();
  }
  return reply;
}

absl::StatusOr<std::shared_ptr<KernelProbes>> Service::Kernel() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<KernelProbes> kernel = kernel_.lock();
  if (kernel == nullptr) {
    ASSIGN_OR_RETURN(kernel, KernelProbes::Load(options_.features));
    kernel_ = kernel;
  }
  return kernel;
}

std::vector<std::shared_ptr<Attachment>> Service::Attachments() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Attachment>> live = attachments_;
  std::erase_if(live,
                [](const auto& attachment) { return WaitReadable(attachment->done_fd(), 0); });
  return live;
}

}  // namespace stepscope
