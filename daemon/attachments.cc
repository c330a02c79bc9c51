#include "daemon/attachments.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"

namespace stepscope {
namespace {

std::string LabelOf(const v1::Run& run) {
  return absl::StrCat("run ", run.id(), " of process ", run.pid());
}

std::string OriginOf(const v1::Run& run) {
  if (run.origin() == v1::ORIGIN_RULE) return "rule " + run.trigger();
  return absl::StrCat("user ", run.owner_uid(),
                      run.origin() == v1::ORIGIN_ENVIRONMENT ? ", through STEPSCOPE" : "");
}

// What it reads of the process counts only if that is still alive afterwards.
absl::StatusOr<ProcStat> CheckTarget(const ProcessHandle& target, const Rights& rights) {
  const int pid = target.pid();
  if (pid == getpid()) {
    return absl::InvalidArgumentError(
        "a profiler cannot attach to itself; profile it from a second one");
  }
  const std::optional<ProcStat> stat = ReadStat(pid);
  if (stat && stat->is_kernel_thread()) {
    return absl::InvalidArgumentError(
        absl::StrCat(pid, " is a kernel thread; give the PID of a program"));
  }
  const std::optional<TraceFacts> facts = TraceFacts::Of(pid);
  if (!stat || !facts || target.exited()) {
    return absl::NotFoundError(
        absl::StrCat("process ", pid, " has ended; attach to a running one"));
  }
  if (const std::string why = rights.WhyNotTrace(*facts); !why.empty()) {
    return absl::PermissionDeniedError(absl::StrCat("no permission to profile process ", pid,
                                                    ", which ", why,
                                                    "; run stepscope as root (sudo)"));
  }
  return *stat;
}

bool IsDone(const Attachment& attachment) { return WaitReadable(attachment.done_fd(), 0); }

}  // namespace

Attachments::Attachments(Options options)
    : state_(options.state),
      kernel_(options.features),
      setup_(std::move(options.setup)),
      supervisor_([this] { Supervise(); }) {}

Attachments::~Attachments() { Shutdown(); }

void Attachments::Shutdown() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = needs_tending_ = true;
    changed_.notify_all();
  }
  if (supervisor_.joinable()) supervisor_.join();
}

absl::StatusOr<std::shared_ptr<Attachment>> Attachments::Start(ProcessHandle target, Order order) {
  ASSIGN_OR_RETURN(const ProcStat stat, CheckTarget(target, order.rights));
  ASSIGN_OR_RETURN(RunSettings checked, RunSettings::From(order.request, target.pid()));
  v1::SavedAttachment saved;
  *saved.mutable_request() = std::move(order.request);
  *saved.mutable_rights() = ToSaved(order.rights);
  saved.set_process_start_ticks(stat.start_ticks);
  v1::Run& run = *saved.mutable_run() = std::move(checked.run);
  run.set_origin(order.origin);
  run.set_trigger(ValidUtf8(order.trigger, 4096));
  run.set_owner_uid(order.rights.uid);
  Describe(&run);
  return Launch(std::move(target), std::move(saved), std::move(order.file));
}

absl::StatusOr<std::list<Attachments::Entry>::iterator> Attachments::Reserve(
    v1::SavedAttachment* saved, std::vector<std::string>* warnings) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return absl::UnavailableError("the daemon is stopping; try again when it is back");
  Holding holding{FromSaved(saved->rights()), saved->run().hz()};
  // A resumed run was admitted once, and its description cannot change.
  if (setup_ != nullptr && !saved->has_position()) {
    std::vector<Holding> others;
    for (const Entry& entry : entries_) {
      if (entry.attachment == nullptr || !IsDone(*entry.attachment))
        others.push_back(entry.holding);
    }
    ASSIGN_OR_RETURN(Grant grant, Admit(setup_->config, holding, others, MemoryInUse()));
    saved->mutable_run()->set_hz(holding.hz = grant.hz);
    *warnings = std::move(grant.warnings);
  }
  return entries_.insert(entries_.end(), {std::move(holding), saved->request().background()});
}

absl::StatusOr<std::shared_ptr<Attachment>> Attachments::Launch(ProcessHandle target,
                                                                v1::SavedAttachment saved,
                                                                UniqueFd file) {
  const std::shared_ptr<const Setup> setup = this->setup();
  ASSIGN_OR_RETURN(RunSettings settings, RunSettings::From(saved.request(), target.pid()));
  ASSIGN_OR_RETURN(const auto entry, Reserve(&saved, &settings.warnings));
  RunOutputs outputs(state_, setup.get(), std::move(file));
  if (std::string warning = outputs.Choose(&saved); !warning.empty())
    settings.warnings.push_back(std::move(warning));
  settings.Adopt(saved);
  settings.collector.rights = std::make_shared<const Rights>(FromSaved(saved.rights()));
  if (setup != nullptr) {
    const Config::Budget& budget = setup->config.budget;
    const bool typed = saved.run().origin() == v1::ORIGIN_COMMAND;
    settings.cpu_budget = {budget.cpu, budget.max_cpu, typed && saved.request().hz() != 0, typed};
    settings.memory_budget = budget.memory;
  }
  const auto tend = [this] {
    const std::lock_guard lock(mutex_);
    needs_tending_ = true;
    changed_.notify_all();
  };
  absl::StatusOr<std::shared_ptr<Attachment>> attachment =
      Attachment::Start([this] { return kernel_.Take(); }, std::move(target), std::move(settings),
                        [&] { return outputs.Open(saved); }, tend);
  if (attachment.ok() && state_ != nullptr) {
    Log(Severity::kInfo,
        absl::StrCat(LabelOf(saved.run()), saved.has_position() ? " resumed for " : " started for ",
                     OriginOf(saved.run())));
  }
  const std::lock_guard lock(mutex_);
  if (attachment.ok()) {
    entry->attachment = *attachment;
  } else {
    entries_.erase(entry);
  }
  needs_tending_ = true;
  changed_.notify_all();
  return attachment;
}

void Attachments::ResumeSaved(std::map<std::string, UniqueFd> files) {
  for (const absl::StatusOr<v1::SavedAttachment>& loaded : state_->saved.Load()) {
    if (!loaded.ok()) {
      Log(Severity::kWarning, loaded.status().message());
      continue;
    }
    v1::SavedAttachment saved = *loaded;
    const std::string& id = saved.run().id();
    auto held = files.extract(id);
    UniqueFd file = held ? std::move(held.mapped()) : UniqueFd();
    const absl::Status status = Resume(saved, file.Duplicate());
    if (status.ok()) continue;
    Log(Severity::kInfo,
        absl::StrCat(LabelOf(saved.run()), " was not resumed: ", status.message()));
    const v1::RunEnd::Reason reason =
        absl::IsNotFound(status)           ? v1::RunEnd::REASON_TARGET_EXITED
        : absl::IsDeadlineExceeded(status) ? v1::RunEnd::REASON_DURATION_ELAPSED
        : absl::IsPermissionDenied(status) ? v1::RunEnd::REASON_FORBIDDEN
                                           : v1::RunEnd::REASON_ERROR;
    const bool is_error = reason >= v1::RunEnd::REASON_ERROR;
    const v1::Batch last = LastBatchOf(saved, reason, is_error ? std::string(status.message()) : "",
                                       ReadClock(CLOCK_REALTIME));
    for (const auto& sink : RunOutputs(state_, setup().get(), std::move(file))
                                .Open(saved)
                                .value_or(Attachment::Sinks())) {
      sink->Write(last).IgnoreError();
    }
    RunOutputs::Forget(*state_, id);
  }
  for (const auto& [id, file] : files) systemd::Drop(id);
}

absl::Status Attachments::Resume(const v1::SavedAttachment& saved, UniqueFd file) {
  const v1::Run& run = saved.run();
  absl::StatusOr<ProcessHandle> target = ProcessHandle::Open(run.pid());
  const std::optional<ProcStat> stat = ReadStat(run.pid());
  if (!target.ok() || run.boot_id() != BootId() || !stat ||
      stat->start_ticks != saved.process_start_ticks()) {
    return absl::NotFoundError("the process has ended");
  }
  const int64_t duration_ns = saved.request().duration_ns();
  if (duration_ns != 0 &&
      MonotonicNow() + run.unix_offset_ns() - run.start_unix_ns() >= duration_ns) {
    return absl::DeadlineExceededError("its duration has passed");
  }
  RETURN_IF_ERROR(CheckTarget(*target, FromSaved(saved.rights())).status());
  return Launch(*std::move(target), saved, std::move(file)).status();
}

std::vector<std::shared_ptr<Attachment>> Attachments::Live() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Attachment>> live;
  for (const Entry& entry : entries_) {
    if (entry.attachment != nullptr && !IsDone(*entry.attachment)) live.push_back(entry.attachment);
  }
  return live;
}

std::shared_ptr<const Setup> Attachments::setup() const {
  const std::lock_guard lock(mutex_);
  return setup_;
}

void Attachments::Configure(std::shared_ptr<const Setup> setup) {
  const std::lock_guard lock(mutex_);
  setup_.swap(setup);
}

int64_t Attachments::MemoryInUse() const {
  int64_t bytes = MemoryAccount::SharedBytes();
  for (const Entry& entry : entries_) {
    if (entry.attachment != nullptr) bytes += entry.attachment->memory_bytes();
  }
  return bytes;
}

void Attachments::KeepUnderCeiling() const {
  if (setup_ == nullptr || entries_.empty() || MemoryInUse() <= setup_->config.daemon.memory)
    return;
  const Entry& largest = *std::ranges::max_element(entries_, {}, [](const Entry& entry) {
    return entry.attachment == nullptr ? 0 : entry.attachment->memory_bytes();
  });
  if (largest.attachment == nullptr) return;
  largest.attachment->Fail(
      v1::RunEnd::REASON_OVER_BUDGET,
      absl::StrCat("the daemon passed its ceiling of ", FormatBytes(setup_->config.daemon.memory),
                   " and this was its largest run; raise memory under [daemon] in its config"));
}

void Attachments::Supervise() {
  std::unique_lock lock(mutex_);
  while (!stopping_ || !entries_.empty()) {
    if (entries_.empty()) {
      changed_.wait(lock, [this] { return needs_tending_; });
    } else {
      changed_.wait_for(lock, std::chrono::seconds(1), [this] { return needs_tending_; });
    }
    needs_tending_ = false;
    std::vector<std::shared_ptr<Attachment>> ended;
    entries_.remove_if([&](Entry& entry) {
      if (entry.attachment == nullptr) return false;
      if (stopping_) entry.background ? entry.attachment->Suspend() : entry.attachment->Stop();
      if (!IsDone(*entry.attachment)) return false;
      ended.push_back(std::move(entry.attachment));
      return true;
    });
    KeepUnderCeiling();
    const bool prepares = entries_.empty() && !stopping_ && state_ != nullptr;
    lock.unlock();
    for (std::shared_ptr<Attachment>& attachment : ended) Retire(std::move(attachment));
    if (prepares) kernel_.Prepare().IgnoreError();
    lock.lock();
  }
}

void Attachments::Retire(std::shared_ptr<Attachment> attachment) const {
  attachment->Join();
  if (state_ == nullptr) return;
  const v1::Progress last = attachment->progress();
  if (!attachment->suspended()) RunOutputs::Forget(*state_, last.run().id());
  const std::string& error = last.end().error();
  const std::string& problem = last.export_problem();
  Log(error.empty() && problem.empty() ? Severity::kInfo : Severity::kWarning,
      absl::StrCat(LabelOf(last.run()),
                   attachment->suspended() ? " was suspended with " : " ended with ",
                   Plural(last.summary().step_count(), "step"), error.empty() ? "" : ": ", error,
                   problem.empty() ? "" : "; ", problem));
}

}  // namespace stepscope
