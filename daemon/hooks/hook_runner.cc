#include "daemon/hooks/hook_runner.h"

#include <algorithm>
#include <chrono>
#include <ranges>

#include "absl/strings/ascii.h"
#include "base/installation.h"
#include "base/status.h"
#include "base/systemd.h"
#include "base/text.h"
#include "base/tls_files.h"
#include "daemon/config/attach_options.h"
#include "daemon/hooks/unprivileged.h"
#include "daemon/hooks/webhook.h"
#include "proto/json.h"

namespace stepscope {
namespace {

constexpr size_t kMaxWaitingBytes = 8 << 20;
constexpr size_t kMaxWaitingCalls = 256;
constexpr std::chrono::seconds kLastChance{5};

absl::StatusOr<UnprivilegedCommand> CommandFor(const Hook& hook, const std::string& event,
                                               const std::string& json) {
  UnprivilegedCommand command{
      .environment = {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                      "LANG=C.UTF-8", "STEPSCOPE_EVENT=" + event},
      .input = json + "\n",
      .user = hook.user,
      .timeout_ns = hook.timeout_ns};
  if (hook.url.empty()) {
    ASSIGN_OR_RETURN(command.words, SplitWords(hook.command));
    return command;
  }
  ASSIGN_OR_RETURN(const std::string token,
                   hook.token_file.empty() ? std::string() : ReadSecretFile(hook.token_file));
  command.words = {OwnProgram(), kPostWebhookArgument};
  command.input = WebhookInput(hook.url, Printable(absl::StripAsciiWhitespace(token)), json);
  return command;
}

}  // namespace

absl::Status CheckHook(const Hook& hook) {
  ASSIGN_OR_RETURN(const UnprivilegedCommand command, CommandFor(hook, "", ""));
  for (const std::string& word : command.words) {
    if (word != ">" && word != ">>" && word != "|" && word != "&&") continue;
    return absl::InvalidArgumentError("no shell reads its command, so " + word +
                                      " is only a word; put it in a script");
  }
  return CheckRunnable(command);
}

HookRunner::~HookRunner() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kLastChance, [this] {
    return std::ranges::all_of(lanes_, [](const auto& lane) { return lane.second.calls.empty(); });
  });
  stopping_ = true;
  stop_.Raise();
  changed_.notify_all();
  lock.unlock();
  for (auto& [name, lane] : lanes_) {
    lane.thread.join();
    if (const uint64_t missed = lane.dropped + lane.calls.size(); missed > 0)
      Log(Severity::kWarning, absl::StrCat("hook ", name, " missed ", Plural(missed, "event"),
                                           " as the daemon stopped"));
  }
}

void HookRunner::Configure(std::vector<Hook> hooks) {
  const std::lock_guard lock(mutex_);
  hooks_ = std::move(hooks);
}

bool HookRunner::has_hooks() const {
  const std::lock_guard lock(mutex_);
  return !hooks_.empty();
}

void HookRunner::Post(const v1::HookEvent& event) {
  const std::string json = ToJson(event);
  const std::lock_guard lock(mutex_);
  for (const Hook& hook : hooks_) {
    if (std::ranges::count(hook.events, event.event()) == 0) continue;
    Lane& lane = lanes_[hook.name];
    if (!lane.thread.joinable()) lane.thread = std::thread(&HookRunner::Serve, this, &lane);
    if (lane.calls.size() >= kMaxWaitingCalls || lane.bytes + json.size() > kMaxWaitingBytes) {
      ++lane.dropped;
      continue;
    }
    lane.calls.push_back({hook, event.event(), json});
    lane.bytes += json.size();
  }
  changed_.notify_all();
}

void HookRunner::Serve(Lane* lane) {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !lane->calls.empty(); });
    if (stopping_) return;
    const Call& call = lane->calls.front();
    if (const uint64_t dropped = std::exchange(lane->dropped, 0); dropped > 0) {
      Log(Severity::kWarning,
          absl::StrCat("hook ", call.hook.name, " is too slow, and missed ",
                       Plural(dropped, "event"), "; make it quicker, or give it fewer events"));
    }
    lock.unlock();
    Run(call);
    lock.lock();
    lane->bytes -= call.json.size();
    lane->calls.pop_front();
    changed_.notify_all();
  }
}

void HookRunner::Run(const Call& call) const {
  const absl::StatusOr<UnprivilegedCommand> command = CommandFor(call.hook, call.event, call.json);
  const absl::Status status =
      command.ok() ? RunUnprivileged(*command, stop_.fd()) : command.status();
  if (status.ok()) return;
  Log(Severity::kWarning, absl::StrCat("hook ", call.hook.name, " failed on a ", call.event,
                                       " event: ", status.message()));
}

}  // namespace stepscope
