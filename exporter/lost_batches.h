#ifndef STEPSCOPE_EXPORTER_LOST_BATCHES_H_
#define STEPSCOPE_EXPORTER_LOST_BATCHES_H_

#include <map>
#include <string>

#include "proto/events.pb.h"

namespace stepscope {

// Makes `stand_in` tell of the loss of a valid batch, so that the orchestrator can count it and
// show a gap. `stand_in` is empty, or stands for the batches just before it.
void AddLostBatch(const v1::Batch& batch, v1::Gap::Cause cause, v1::Batch* stand_in);

// For each run whose latest batches found no room, the batch that stands for them. Each is also in
// a file "lost-RUN" of the folder, if that can be written, and so outlives the daemon.
class Losses {
 public:
  explicit Losses(const std::string& folder);

  void Add(const v1::Batch& batch);
  void Remove(const std::string& run_id);
  const std::map<std::string, v1::Batch>& by_run() const { return by_run_; }

 private:
  const std::string prefix_;
  std::map<std::string, v1::Batch> by_run_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_LOST_BATCHES_H_
