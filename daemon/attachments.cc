#include "daemon/attachments.h"

#include <unistd.h>

#include <algorithm>

#include "base/host.h"
#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr char kStoppedError[] =
    "the run ended early, because the daemon was stopped; one with --background would go on after "
    "a restart";

std::string LabelOf(const v1::Run& run) {
  return absl::StrCat("run ", run.id(), " of process ", run.pid());
}

std::string OriginOf(const v1::Run& run) {
  if (run.origin() == v1::ORIGIN_RULE) return "rule " + run.trigger();
  if (run.origin() == v1::ORIGIN_ORCHESTRATOR)
    return absl::StrCat("the orchestrator", run.trigger().empty() ? "" : ", token ", run.trigger());
  return absl::StrCat("user ", run.owner_uid(),
                      run.origin() == v1::ORIGIN_ENVIRONMENT ? ", through its environment" : "");
}

Redaction RedactionOf(const Setup* setup) {
  return setup == nullptr ? Redaction() : setup->config.redaction;
}

bool IsDone(const Attachment& attachment) { return WaitReadable(attachment.done_fd(), 0); }

}  // namespace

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
  const std::shared_ptr<const Setup> setup = this->setup();
  const Redaction redaction = RedactionOf(setup.get());
  if (order.request.has_launch()) {
    auto& words = *order.request.mutable_launch()->mutable_command();
    const std::vector<std::string> kept = redaction.Apply(std::vector(words.begin(), words.end()));
    words.Clear();
    for (const std::string& word : kept) words.Add(ValidUtf8(word, word.size() + 16));
  }
  ASSIGN_OR_RETURN(RunSettings checked, RunSettings::From(order.request, target.pid()));
  v1::SavedAttachment saved;
  *saved.mutable_request() = std::move(order.request);
  *saved.mutable_rights() = ToSaved(order.rights);
  saved.set_process_start_ticks(stat.start_ticks);
  v1::Run& run = *saved.mutable_run() = std::move(checked.run);
  run.set_origin(order.origin);
  run.set_trigger(ValidUtf8(order.trigger, 4096));
  run.set_owner_uid(order.rights.uid);
  run.set_host(setup == nullptr ? HostName() : setup->config.host);
  if (setup != nullptr) run.set_node(setup->config.orchestrator.node);
  Describe(redaction, stat, &run);
  return Launch(std::move(target), std::move(saved), std::move(order.file));
}

absl::StatusOr<std::list<Attachments::Entry>::iterator> Attachments::Reserve(
    const v1::SavedAttachment& saved, std::vector<Notice>* warnings) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return absl::UnavailableError("the daemon is stopping; try again when it is back");
  Holding holding{FromSaved(saved.rights()), saved.run().hz(),
                  saved.run().origin() == v1::ORIGIN_RULE};
  if (setup_ != nullptr) {
    ASSIGN_OR_RETURN(Grant grant,
                     Admit(setup_->config, holding, Holdings(), MemoryAccount::SharedBytes()));
    holding.hz = grant.hz;
    *warnings = std::move(grant.warnings);
  }
  return entries_.insert(entries_.end(), {std::move(holding), saved.request()});
}

absl::StatusOr<std::shared_ptr<Attachment>> Attachments::Launch(ProcessHandle target,
                                                                v1::SavedAttachment saved,
                                                                UniqueFd file) {
  const std::shared_ptr<const Setup> setup = this->setup();
  ASSIGN_OR_RETURN(RunSettings settings, RunSettings::From(saved.request(), target.pid()));
  ASSIGN_OR_RETURN(const auto entry, Reserve(saved, &settings.warnings));
  if (!saved.has_position()) saved.mutable_run()->set_hz(entry->holding.hz);
  RunOutputs outputs(state_, setup.get(), std::move(file));
  if (std::optional<Notice> warning = outputs.Choose(&saved))
    settings.warnings.push_back(*std::move(warning));
  settings.Adopt(saved, entry->holding.hz);
  settings.steps.redaction = RedactionOf(setup.get());
  settings.collector.rights = std::make_shared<const Rights>(FromSaved(saved.rights()));
  if (setup != nullptr) {
    const Config::Budget& budget = setup->config.budget;
    const bool typed = IsTyped(saved.run());
    settings.cpu_budget = {
        budget.cpu, budget.max_cpu, saved.request().hz() == 0 ? saved.run().diagnostic() : typed,
        saved.run().diagnostic() || (typed && !saved.request().series().empty())};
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

absl::Status Attachments::Resume(ProcessHandle target, const v1::SavedAttachment& saved,
                                 UniqueFd file) {
  RETURN_IF_ERROR(CheckTarget(target, FromSaved(saved.rights())).status());
  return Launch(std::move(target), saved, std::move(file)).status();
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
  for (const Entry& entry : entries_) {
    if (entry.attachment == nullptr) continue;
    const v1::Run& run = entry.attachment->run();
    if (!setup_->config.StillWants(run.origin(), run.trigger(), entry.request))
      entry.attachment->Stop();
  }
}

std::vector<Holding> Attachments::Holdings(std::vector<Attachment*>* attachments) const {
  std::vector<Holding> holdings;
  for (const Entry& entry : entries_) {
    if (entry.attachment != nullptr && IsDone(*entry.attachment)) continue;
    holdings.push_back(entry.holding);
    if (entry.attachment != nullptr)
      holdings.back().memory_bytes = entry.attachment->memory_bytes();
    if (attachments != nullptr) attachments->push_back(entry.attachment.get());
  }
  return holdings;
}

void Attachments::KeepUnderCeiling() const {
  if (setup_ == nullptr) return;
  std::vector<Attachment*> attachments;
  const std::optional<size_t> chosen =
      ChooseToEnd(setup_->config, Holdings(&attachments), MemoryAccount::SharedBytes());
  if (!chosen || attachments[*chosen] == nullptr) return;
  attachments[*chosen]->Fail(
      v1::RunEnd::REASON_OVER_BUDGET,
      absl::StrCat("the daemon passed its ceiling of ", FormatBytes(setup_->config.daemon.memory),
                   " and this was the largest run of its heaviest user; raise memory under "
                   "[daemon] in its config"));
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
    std::vector<Entry> ended;
    entries_.remove_if([&](Entry& entry) {
      if (entry.attachment == nullptr) return false;
      if (stopping_ && entry.request.background()) entry.attachment->Suspend();
      if (stopping_) entry.attachment->Fail(v1::RunEnd::REASON_DETACHED, kStoppedError);
      if (!IsDone(*entry.attachment)) return false;
      ended.push_back(std::move(entry));
      return true;
    });
    KeepUnderCeiling();
    const bool prepares = entries_.empty() && !stopping_ && state_ != nullptr;
    lock.unlock();
    for (const Entry& entry : ended) Retire(entry);
    ended.clear();
    if (prepares) kernel_.Prepare().IgnoreError();
    lock.lock();
  }
}

void Attachments::Retire(const Entry& entry) {
  Attachment* attachment = entry.attachment.get();
  attachment->Join();
  if (state_ == nullptr) return;
  const v1::Progress last = attachment->progress();
  if (!attachment->suspended()) RunOutputs::Forget(*state_, last.run().id());
  const std::string& error = last.end().error();
  if (!error.empty() && entry.request.background()) {
    mishaps_.Add(attachment->rights(), last.run().pid(),
                 absl::StrCat("run ", last.run().id(), ": ", error));
  }
  const std::string& problem = last.export_problem();
  Log(error.empty() && problem.empty() ? Severity::kInfo : Severity::kWarning,
      absl::StrCat(LabelOf(last.run()),
                   attachment->suspended() ? " was suspended with " : " ended with ",
                   Plural(last.summary().step_count(), "step"), error.empty() ? "" : ": ", error,
                   problem.empty() ? "" : "; ", problem));
}

}  // namespace stepscope
