#include "orchestrator/api/switchboard.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "orchestrator/store/node_table.h"

namespace stepscope {
namespace {

constexpr int64_t kTurnNs = 100 * kMillisecond;
constexpr int64_t kShowAliveNs = kHolderTimeoutNs / 4;
// For the holder to take a command, and then for the node to answer.
constexpr int64_t kTakeNs = 10 * kSecond;
constexpr int64_t kAnswerNs = 40 * kSecond;
constexpr size_t kMaxStatusBytes = 256 << 10;
constexpr size_t kStreamsPerTransaction = 500;

std::mt19937_64 Seeded() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  return std::mt19937_64(seed);
}

bool IsName(const std::string& text) {
  return !text.empty() && text.size() <= 256 && Printable(text) == text;
}

v1::CommandResult HungUp(uint64_t command) {
  v1::CommandResult result;
  result.set_id(command);
  result.set_code(static_cast<int>(absl::StatusCode::kAborted));
  result.set_error("its connection ended before it answered; see stepscope list --node");
  return result;
}

}  // namespace

Switchboard::Switchboard(Database* database)
    : database_(database), random_(Seeded()), holder_(RandomId()) {
  thread_ = std::make_unique<WorkerThread>([this] { return Turn(); });
}

Switchboard::~Switchboard() {
  thread_.reset();
  // If this fails, the others find out by the timeout.
  if (shown_alive_ns_ != 0)
    database_->Write([&](Sql& sql) { return RemoveHolder(sql, holder_); }).IgnoreError();
}

int64_t Switchboard::Open(Line* line) {
  const std::lock_guard lock(mutex_);
  const int64_t id = RandomId();
  streams_[id].line = line;
  return id;
}

absl::Status Switchboard::Receive(int64_t id, const v1::NodeMessage& message) {
  const std::lock_guard lock(mutex_);
  Stream& stream = streams_.at(id);
  if (message.has_status()) {
    const v1::NodeStatus& status = message.status();
    const v1::NodeStatus& first = stream.status ? *stream.status : status;
    if (!IsName(status.name()) || !IsName(status.instance()) ||
        status.ByteSizeLong() > kMaxStatusBytes || status.name() != first.name() ||
        status.instance() != first.instance()) {
      return absl::InvalidArgumentError(
          "the node's status is too large, or its name is empty or has changed; connect again");
    }
    stream.status = status;
    stream.changed = true;
  } else if (message.has_result() && stream.unanswered.erase(message.result().id()) > 0) {
    stream.results.push_back(message.result());
    stream.changed = true;
    thread_->Wake();
  }
  return absl::OkStatus();
}

void Switchboard::Close(int64_t id) {
  const std::lock_guard lock(mutex_);
  Stream& stream = streams_.at(id);
  stream.line = nullptr;
  stream.changed = true;
  for (const uint64_t command : stream.unanswered) stream.results.push_back(HungUp(command));
  if (!stream.status) streams_.erase(id);
}

void Switchboard::CheckTokens() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, stream] : streams_) {
    if (stream.line != nullptr) stream.line->CheckToken();
  }
}

absl::Status Switchboard::SaveChanges() {
  const int64_t now_ns = MonotonicNow();
  std::map<int64_t, Stream> changes;
  {
    const std::lock_guard lock(mutex_);
    if (streams_.empty()) return absl::OkStatus();
    for (auto& [id, stream] : streams_) {
      // The others may have cleared them away, if this one seemed dead.
      stream.changed |= stream.status && now_ns - shown_alive_ns_ > kHolderTimeoutNs;
      if (changes.size() < kStreamsPerTransaction && std::exchange(stream.changed, false))
        changes[id] = stream;
    }
  }
  const bool shows_alive = now_ns - shown_alive_ns_ >= kShowAliveNs;
  if (changes.empty() && !shows_alive) return absl::OkStatus();
  absl::Status status = database_->Write([&](Sql& sql) -> absl::Status {
    if (shows_alive) RETURN_IF_ERROR(ShowHolderAlive(sql, holder_));
    // Streams that have closed go first, so that a daemon which has restarted replaces itself.
    for (const bool open : {false, true}) {
      for (const auto& [id, stream] : changes) {
        if ((stream.line != nullptr) != open || !stream.status) continue;
        RETURN_IF_ERROR(SaveNode(sql, open ? holder_ : 0, id, stream.is_new, *stream.status));
        for (const v1::CommandResult& result : stream.results)
          RETURN_IF_ERROR(PostResult(sql, id, result));
      }
    }
    return absl::OkStatus();
  });
  if (status.ok() && shows_alive) shown_alive_ns_ = now_ns;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, saved] : changes) {
    Stream& stream = streams_.at(id);
    stream.changed |= !status.ok();
    if (!status.ok()) continue;
    stream.is_new = false;
    stream.results.erase(stream.results.begin(),
                         stream.results.begin() + std::ssize(saved.results));
    if (saved.line == nullptr) streams_.erase(id);
  }
  return status;
}

absl::Status Switchboard::PassOnCommands() {
  {
    const std::lock_guard lock(mutex_);
    const auto allows = [](const auto& entry) {
      return entry.second.status && entry.second.status->allows_attach();
    };
    if (std::ranges::none_of(streams_, allows)) return absl::OkStatus();
  }
  absl::StatusOr<bool> has_some;
  RETURN_IF_ERROR(
      database_->Read([&](Sql& sql) { return (has_some = HasCommands(sql, holder_)).status(); }));
  if (!*has_some) return absl::OkStatus();
  absl::StatusOr<std::vector<TakenCommand>> taken;
  RETURN_IF_ERROR(
      database_->Write([&](Sql& sql) { return (taken = TakeCommands(sql, holder_)).status(); }));
  for (const TakenCommand& each : *taken) {
    std::unique_lock lock(mutex_);
    const auto stream = streams_.find(each.stream);
    if (stream != streams_.end() && stream->second.line != nullptr) {
      stream->second.unanswered.insert(each.command.id());
      stream->second.line->Send(each.command);
      continue;
    }
    lock.unlock();
    RETURN_IF_ERROR(database_->Write(
        [&](Sql& sql) { return PostResult(sql, each.stream, HungUp(each.command.id())); }));
  }
  return absl::OkStatus();
}

int64_t Switchboard::Turn() {
  // The health check tells of a database that fails.
  return SaveChanges().ok() && PassOnCommands().ok() ? kTurnNs : kSecond;
}

absl::StatusOr<v1::CommandResult> Switchboard::Command(const std::string& node,
                                                       const v1::NodeCommand& command,
                                                       const std::function<bool()>& is_cancelled) {
  absl::StatusOr<int64_t> id;
  RETURN_IF_ERROR(database_->Write(
      [&](Sql& sql) { return (id = PostCommand(sql, node, command, kTakeNs)).status(); }));
  thread_->Wake();
  v1::CommandResult result;
  for (const int64_t deadline_ns = MonotonicNow() + kAnswerNs; result.id() == 0;) {
    if (MonotonicNow() > deadline_ns || is_cancelled()) {
      return absl::DeadlineExceededError(
          absl::StrCat("node ", node,
                       " has not answered, though it may have obeyed; see stepscope list --node"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    RETURN_IF_ERROR(database_->Read([&](Sql& sql) { return ReadResult(sql, *id, &result); }));
  }
  if (result.code() != 0) {
    return absl::Status(static_cast<absl::StatusCode>(std::clamp(result.code(), 1, 15)),
                        absl::StrCat("on node ", node, ": ", Printable(result.error())));
  }
  return result;
}

}  // namespace stepscope
