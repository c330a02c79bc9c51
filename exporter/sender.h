#ifndef STEPSCOPE_EXPORTER_SENDER_H_
#define STEPSCOPE_EXPORTER_SENDER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/worker_thread.h"
#include "exporter/client.h"
#include "exporter/spool.h"

namespace stepscope {

// Delivers a spool's batches from its own thread, in order, and repeats each until the orchestrator
// has acknowledged it. Cancel the client before destroying it.
class Sender {
 public:
  // `say` is told when delivery begins to fail, when it works again, and of each refused batch.
  Sender(Spool* spool, Client* client, std::function<void(const std::string&)> say)
      : spool_(spool), client_(client), say_(std::move(say)) {}
  ~Sender() { spool_->Interrupt(); }

 private:
  int64_t Turn();
  absl::Status Send(std::vector<std::string> packed);
  // Puts a gap in the place of a batch that would be refused again and hold up all behind it.
  absl::Status GiveUp(const std::string& packed, const absl::Status& refusal);

  Spool* spool_;
  Client* client_;
  const std::function<void(const std::string&)> say_;
  Backoff backoff_;
  size_t suspects_ = 0;  // So many batches go one by one, to find the one that was refused.
  absl::StatusCode said_ = absl::StatusCode::kOk;
  WorkerThread thread_{[this] { return Turn(); }};
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_SENDER_H_
