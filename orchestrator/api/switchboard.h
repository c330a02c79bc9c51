#ifndef STEPSCOPE_ORCHESTRATOR_API_SWITCHBOARD_H_
#define STEPSCOPE_ORCHESTRATOR_API_SWITCHBOARD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/worker_thread.h"
#include "orchestrator/sql/database.h"
#include "proto/fleet.pb.h"

namespace stepscope {

// Connects commands with nodes' control streams. Both go by the database, so the stream may be held
// by another orchestrator. Thread-safe; only Command waits for the database.
class Switchboard {
 public:
  // A node's stream. Its methods may not wait, and are not called after Close.
  class Line {
   public:
    virtual ~Line() = default;
    virtual void Send(const v1::NodeCommand& command) = 0;
    // Has the stream closed if its token is no longer good.
    virtual void CheckToken() = 0;
  };

  explicit Switchboard(Database* database);
  ~Switchboard();

  // Returns the stream's id.
  int64_t Open(Line* line);
  absl::Status Receive(int64_t stream, const v1::NodeMessage& message);
  void Close(int64_t stream);
  // A daemon whose token has been withdrawn then connects again, with its new one if it has that.
  void CheckTokens();

  // What the node has refused is an error.
  absl::StatusOr<v1::CommandResult> Command(const std::string& node, const v1::NodeCommand& command,
                                            const std::function<bool()>& is_cancelled);

 private:
  struct Stream {
    Line* line = nullptr;  // Null once it is closed.
    std::optional<v1::NodeStatus> status;
    std::vector<v1::CommandResult> results;
    std::set<uint64_t> unanswered;
    bool is_new = true;    // The database does not have it yet.
    bool changed = false;  // Nor its latest state.
  };

  int64_t Turn();
  absl::Status SaveChanges();
  absl::Status PassOnCommands();
  int64_t RandomId() { return static_cast<int64_t>(random_() >> 1 | 1); }

  Database* database_;
  std::mutex mutex_;  // Guards these two.
  std::mt19937_64 random_;
  std::map<int64_t, Stream> streams_;
  const int64_t holder_;
  int64_t shown_alive_ns_ = 0;
  std::unique_ptr<WorkerThread> thread_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_API_SWITCHBOARD_H_
