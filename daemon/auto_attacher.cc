#include "daemon/auto_attacher.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"
#include "collector/perf/sideband.h"

namespace stepscope {
namespace {

constexpr absl::string_view kVariable = "STEPSCOPE=";
// Every fork, exec and exit on the host is a record, so they are taken in bunches.
constexpr int kPauseMs = 4;
constexpr int kMaxTries = 250;

}  // namespace

AutoAttacher::AutoAttacher(Attachments* attachments, Service* service, History* history)
    : attachments_(attachments),
      service_(service),
      history_(*history),
      setup_(attachments->setup()) {
  for (const auto& attachment : attachments_->Live()) {
    const v1::Run& run = attachment->run();
    if (run.origin() != v1::ORIGIN_COMMAND) IsNew(run.pid(), run.origin(), run.trigger());
  }
  if (setup_->config.daemon.environment || !setup_->config.rules.empty())
    thread_ = std::thread([this] { Watch(); });
}

AutoAttacher::~AutoAttacher() {
  stop_.Raise();
  if (thread_.joinable()) thread_.join();
}

void AutoAttacher::Watch() {
  absl::StatusOr<Sideband> execs = Sideband::Open(/*wake_at_once=*/true, /*with_mappings=*/false);
  if (!execs.ok()) {
    Log(Severity::kWarning,
        "rules and STEPSCOPE apply only to the processes that run now, because execs cannot be "
        "watched; see stepscope doctor");
    execs = Sideband();
  }
  std::vector<pollfd> sources = {{.fd = stop_.fd(), .events = POLLIN}};
  for (const int fd : execs->descriptors()) sources.push_back({.fd = fd, .events = POLLIN});

  std::vector<std::pair<int32_t, int>> pending;  // With the number of tries.
  const auto add_all = [&] {
    std::vector<std::pair<uint64_t, int32_t>> by_age;
    for (const int pid : ListProcesses()) {
      if (const auto stat = ReadStat(pid); stat && !stat->is_kernel_thread())
        by_age.emplace_back(stat->start_ticks, pid);
    }
    std::ranges::sort(by_age);
    for (const auto& [ticks, pid] : by_age) pending.emplace_back(pid, 0);
  };
  add_all();
  do {
    std::vector<SidebandRecord> records = execs->Drain();
    std::ranges::sort(records, {}, &SidebandRecord::time_ns);
    for (const SidebandRecord& record : records) {
      if (record.kind == SidebandRecord::Kind::kExec && record.pid != 0)
        pending.emplace_back(record.pid, 0);
    }
    if (std::ranges::count(records, SidebandRecord::Kind::kLost, &SidebandRecord::kind) > 0)
      add_all();
    for (const auto& [pid, tries] : std::exchange(pending, {})) {
      if (!Examine(pid) && tries < kMaxTries) pending.emplace_back(pid, tries + 1);
    }
    if (pending.empty()) poll(sources.data(), sources.size(), -1);
  } while (!WaitReadable(stop_.fd(), kPauseMs));
}

bool AutoAttacher::Examine(int32_t pid) {
  // Held first, so that what is read below is its own if it is still alive at the attach.
  const absl::StatusOr<ProcessHandle> process = ProcessHandle::Open(pid);
  if (!process.ok() || pid == getpid() || process->exited()) return true;
  const std::vector<std::string> environment = ReadProcStrings(pid, "environ");
  if (environment.empty() && ReadProcStrings(pid, "cmdline").empty()) return false;

  const Config& config = setup_->config;
  const ProcessTraits traits = config.rules.empty() ? ProcessTraits() : ProcessTraits::Of(pid);
  for (const Rule& rule : config.rules) {
    if (!rule.Matches(traits) || !IsNew(pid, v1::ORIGIN_RULE, rule.name)) continue;
    Attach(*process, {.request = rule.request, .origin = v1::ORIGIN_RULE, .trigger = rule.name},
           "rule " + rule.name);
  }
  const auto variable = std::ranges::find_if(
      environment, [](const std::string& entry) { return absl::StartsWith(entry, kVariable); });
  if (variable != environment.end() && config.daemon.environment)
    AttachForVariable(*process, variable->substr(kVariable.size()));
  return true;
}

void AutoAttacher::AttachForVariable(const ProcessHandle& process, const std::string& value) {
  const absl::StatusOr<std::optional<v1::AttachRequest>> request = ParseVariable(value);
  if (request.ok() && !request->has_value()) return;
  // A setuid program only has the variable because its caller had.
  const absl::StatusOr<Rights> owner = Rights::OfOwner(process.pid());
  const std::string trigger = ValidUtf8(value, 4096);
  if (!owner.ok() || !IsNew(process.pid(), v1::ORIGIN_ENVIRONMENT, trigger)) return;
  const std::string label = absl::StrCat(kVariable, ValidUtf8(value, 80));
  if (!request.ok()) {
    return service_->NoteRefusal(*owner, process.pid(),
                                 absl::StrCat(label, ": ", request.status().message()));
  }
  Attach(process, {request->value_or(v1::AttachRequest()), *owner, v1::ORIGIN_ENVIRONMENT, trigger},
         label);
}

void AutoAttacher::Attach(const ProcessHandle& process, Order order, const std::string& label) {
  order.request.set_background(true);
  const Rights owner = order.rights;
  const absl::Status status = attachments_->Start(process.Duplicate(), std::move(order)).status();
  if (status.ok() || process.exited()) return;
  service_->NoteRefusal(owner, process.pid(), absl::StrCat(label, ": ", status.message()));
}

bool AutoAttacher::IsNew(int32_t pid, v1::Origin origin, const std::string& trigger) {
  const auto start_of = [](int32_t of) { return ReadStat(of).value_or(ProcStat()).start_ticks; };
  if (history_.size() >= prune_at_) {
    std::erase_if(history_, [&](const auto& entry) {
      return start_of(entry.first) != entry.second.start_ticks;
    });
    prune_at_ = 2 * history_.size() + 64;
  }
  for (const int ancestor : ListAncestors(pid)) {
    const auto known = history_.find(ancestor);
    if (known != history_.end() && known->second.start_ticks == start_of(ancestor) &&
        known->second.triggers.contains({origin, trigger})) {
      return false;
    }
  }
  constexpr size_t kMaxTriggers = 64;
  Handled& handled = history_[pid];
  if (const uint64_t start = start_of(pid); handled.start_ticks != start) handled = {start};
  return handled.triggers.size() < kMaxTriggers && handled.triggers.emplace(origin, trigger).second;
}

}  // namespace stepscope
