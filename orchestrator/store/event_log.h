#ifndef STEPSCOPE_ORCHESTRATOR_STORE_EVENT_LOG_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_EVENT_LOG_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "absl/status/status.h"
#include "orchestrator/store/run_reader.h"
#include "proto/query.pb.h"

namespace stepscope {

// The stored batches, as one sequence of events. Thread-safe.
class EventLog {
 public:
  explicit EventLog(Database* database) : database_(database) {}

  // One page, without waiting. It may be empty although it has more, if the filter matched nothing.
  static absl::Status List(const RunReader& reader, const v1::EventsRequest& request, size_t room,
                           v1::ListEventsResponse* response);
  // Returns when there may be an event after `id`, or else within about 100 ms. However many wait,
  // the database is asked once in that time, for what other orchestrators have stored.
  bool Wait(uint64_t id);
  // This orchestrator has stored something.
  void Notify();

 private:
  Database* database_;
  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  int64_t last_event_ = 0;
  int64_t asked_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_EVENT_LOG_H_
