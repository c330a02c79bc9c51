#include "daemon/auto_attacher.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"
#include "collector/perf/sideband.h"

namespace stepscope {
namespace {

constexpr char kVariable[] = "STEPSCOPE";
constexpr char kDiagnosticVariable[] = "STEPSCOPE_DIAGNOSTIC_MODE";
// Every fork, exec and exit on the host is a record, so they are taken in bunches.
constexpr int kPauseMs = 4;
constexpr int kMaxTries = 250;
constexpr size_t kMaxTriggers = 64;
// A target decides how long its files take to read. Beyond this time, others are served meanwhile.
constexpr std::chrono::milliseconds kWaitForStart(500);

uint64_t StartOf(int32_t pid) { return ReadStat(pid).value_or(ProcStat()).start_ticks; }

// A run of a hook would end in a call of the hook.
bool IsDaemonsOwn(int32_t pid) { return std::ranges::count(ListAncestors(pid), getpid()) > 0; }

std::vector<int32_t> ProcessesOldestFirst() {
  std::multimap<uint64_t, int32_t> by_age;
  for (const int pid : ListProcesses()) {
    const std::optional<ProcStat> stat = ReadStat(pid);
    if (stat && !stat->is_kernel_thread()) by_age.emplace(stat->start_ticks, pid);
  }
  std::vector<int32_t> pids;
  pids.reserve(by_age.size());
  for (const auto& [ticks, pid] : by_age) pids.push_back(pid);
  return pids;
}

}  // namespace

void AutoAttacher::Start() {
  const std::shared_ptr<const Setup> before = std::exchange(setup_, attachments_->setup());
  const Config& config = setup_->config;
  if (before == nullptr) {
    runs_ = attachments_->Live();
    std::erase_if(runs_, [](const auto& run) { return IsTyped(run->run()); });
    for (const auto& run : runs_)
      Remember(run->run().pid(), {run->run().origin(), run->run().trigger()});
  } else {
    const auto has_changed = [&](const Trigger& trigger) {
      const auto rule = std::ranges::find(before->config.rules, trigger.second, &Rule::name);
      return !config.StillWants(
          trigger.first, trigger.second,
          rule == before->config.rules.end() ? v1::AttachRequest() : rule->request);
    };
    for (auto& [pid, handled] : handled_) std::erase_if(handled.triggers, has_changed);
    std::erase_if(runs_, [&](const auto& run) {
      return has_changed({run->run().origin(), run->run().trigger()});
    });
  }
  stop_ = std::make_unique<Latch>();
  if (config.daemon.environment || !config.rules.empty())
    thread_ = std::thread(&AutoAttacher::Watch, this, stop_->fd());
}

void AutoAttacher::Stop() {
  if (!thread_.joinable()) return;
  stop_->Raise();
  thread_.join();
}

void AutoAttacher::Watch(int stop_fd) {
  absl::StatusOr<Sideband> execs = Sideband::Open(/*wake_at_once=*/true, /*with_mappings=*/false);
  if (!execs.ok()) {
    Log(Severity::kWarning,
        "rules and STEPSCOPE apply only to the processes that run now, because execs cannot be "
        "watched; see stepscope doctor");
    execs = Sideband();
  }
  std::vector<Candidate> pending;
  bool look_at_all = true;
  do {
    std::vector<SidebandRecord> records = execs->Drain();
    std::ranges::sort(records, {}, &SidebandRecord::time_ns);
    for (const SidebandRecord& record : records) {
      if (record.kind == SidebandRecord::Kind::kExec && record.pid != 0)
        pending.push_back({record.pid, /*has_just_execd=*/true});
      look_at_all |= record.kind == SidebandRecord::Kind::kLost;
    }
    TakeStartedRuns();
    look_at_all |= DropEndedRuns();
    if (std::exchange(look_at_all, false)) {
      for (const int32_t pid : ProcessesOldestFirst()) pending.push_back({pid});
    }
    for (Candidate& candidate : std::exchange(pending, {})) {
      if (!Examine(candidate) && candidate.has_just_execd && ++candidate.tries < kMaxTries)
        pending.push_back(candidate);
    }
    std::vector<pollfd> sources = {{.fd = stop_fd, .events = POLLIN}};
    for (const int fd : execs->descriptors()) sources.push_back({.fd = fd, .events = POLLIN});
    for (const auto& run : runs_) sources.push_back({.fd = run->done_fd(), .events = POLLIN});
    if (pending.empty())
      poll(sources.data(), sources.size(),
           starting_.empty() ? -1 : static_cast<int>(kWaitForStart.count()));
  } while (!WaitReadable(stop_fd, kPauseMs));
}

bool AutoAttacher::DropEndedRuns() {
  bool target_exited = false;
  std::erase_if(runs_, [&](const auto& run) {
    if (!WaitReadable(run->done_fd(), 0)) return false;
    target_exited |= run->target_exited();
    return true;
  });
  return target_exited;
}

bool AutoAttacher::Examine(const Candidate& candidate) {
  const int32_t pid = candidate.pid;
  // Held first, so that what is read below is its own if it is still alive at the attach.
  const absl::StatusOr<ProcessHandle> process = ProcessHandle::Open(pid);
  if (!process.ok() || pid == getpid() || process->exited()) return true;
  const std::vector<std::string> environment = ReadProcStrings(pid, "environ");
  if (environment.empty() && ReadProcStrings(pid, "cmdline").empty()) return false;

  const Config& config = setup_->config;
  const ProcessTraits traits = config.rules.empty() ? ProcessTraits() : ProcessTraits::Of(pid);
  for (const Rule& rule : config.rules) {
    if (!rule.Matches(traits) || IsDaemonsOwn(pid) ||
        !IsNew(candidate, {v1::ORIGIN_RULE, rule.name}))
      continue;
    Attach(*process, {.request = rule.request, .origin = v1::ORIGIN_RULE, .trigger = rule.name},
           "rule " + rule.name);
  }
  if (config.daemon.environment) AttachForVariable(candidate, *process, environment);
  return true;
}

void AutoAttacher::AttachForVariable(const Candidate& candidate, const ProcessHandle& process,
                                     std::span<const std::string> environment) {
  const absl::string_view value = ValueIn(environment, kVariable);
  const absl::string_view mode = ValueIn(environment, kDiagnosticVariable);
  const absl::StatusOr<std::optional<v1::AttachRequest>> request = ParseVariables(value, mode);
  if (request.ok() && !request->has_value()) return;
  // A setuid program only has the variable because its caller had.
  const absl::StatusOr<Rights> owner = Rights::OfOwner(process.pid());
  const std::string for_mode =
      mode.empty() ? "" : absl::StrCat(kDiagnosticVariable, "=", ValidUtf8(mode, 80));
  const char* space = value.empty() || mode.empty() ? "" : " ";
  const std::string trigger = absl::StrCat(for_mode, space, ValidUtf8(value, 3900));
  if (!owner.ok() || !IsNew(candidate, {v1::ORIGIN_ENVIRONMENT, trigger})) return;
  const std::string label = absl::StrCat(
      for_mode, space, value.empty() ? "" : absl::StrCat(kVariable, "=", ValidUtf8(value, 80)));
  if (!request.ok())
    return Refuse(*owner, process.pid(), absl::StrCat(label, ": ", request.status().message()));
  Attach(process, {request->value_or(v1::AttachRequest()), *owner, v1::ORIGIN_ENVIRONMENT, trigger},
         label);
}

void AutoAttacher::Attach(const ProcessHandle& process, Order order, const std::string& label) {
  order.request.set_background(true);
  Starting& starting = starting_.emplace_back(Starting{.process = process.Duplicate(),
                                                       .trigger = {order.origin, order.trigger},
                                                       .owner = order.rights,
                                                       .label = label});
  starting.run = std::async(std::launch::async, &Attachments::Start, attachments_,
                            process.Duplicate(), std::move(order));
  starting.run.wait_for(kWaitForStart);
  TakeStartedRuns();
}

void AutoAttacher::TakeStartedRuns() {
  starting_.remove_if([this](Starting& starting) {
    if (starting.run.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    absl::StatusOr<std::shared_ptr<Attachment>> run = starting.run.get();
    if (run.ok()) {
      runs_.push_back(*std::move(run));
    } else if (!starting.process.exited()) {
      Refuse(starting.owner, starting.process.pid(),
             absl::StrCat(starting.label, ": ", run.status().message()));
    }
    return true;
  });
}

void AutoAttacher::Refuse(const Rights& owner, int32_t pid, const std::string& why) {
  Log(Severity::kWarning, absl::StrCat("not attaching to process ", pid, ": ", why));
  attachments_->mishaps().Add(owner, pid, why);
}

// An ancestor's run has the process too. Once that run is over, only a new program gets another.
bool AutoAttacher::IsNew(const Candidate& candidate, const Trigger& trigger) {
  for (const int ancestor : ListAncestors(candidate.pid)) {
    const auto known = handled_.find(ancestor);
    if (known == handled_.end() || known->second.start_ticks != StartOf(ancestor) ||
        !known->second.triggers.contains(trigger)) {
      continue;
    }
    const auto is_ancestors = [&](const auto& run) {
      return run->run().pid() == ancestor &&
             Trigger(run->run().origin(), run->run().trigger()) == trigger;
    };
    const auto will_be_ancestors = [&](const Starting& starting) {
      return starting.process.pid() == ancestor && starting.trigger == trigger;
    };
    if (!candidate.has_just_execd || std::ranges::any_of(runs_, is_ancestors) ||
        std::ranges::any_of(starting_, will_be_ancestors))
      return false;
  }
  return Remember(candidate.pid, trigger);
}

bool AutoAttacher::Remember(int32_t pid, const Trigger& trigger) {
  if (handled_.size() >= prune_at_) {
    std::erase_if(handled_, [](const auto& entry) {
      return StartOf(entry.first) != entry.second.start_ticks;
    });
    prune_at_ = 2 * handled_.size() + 64;
  }
  Handled& handled = handled_[pid];
  if (const uint64_t start = StartOf(pid); handled.start_ticks != start) handled = {start};
  return handled.triggers.size() < kMaxTriggers && handled.triggers.insert(trigger).second;
}

}  // namespace stepscope
