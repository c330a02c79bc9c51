#ifndef STEPSCOPE_DAEMON_LIVE_VIEW_H_
#define STEPSCOPE_DAEMON_LIVE_VIEW_H_

#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "base/clock.h"
#include "model/event.h"
#include "proto/control.pb.h"

namespace stepscope {

// The latest few seconds of a run. It takes samples as they come, since batches wait for discovery.
class LiveViewBuilder {
 public:
  // Long enough for 500 samples of a busy thread, and short enough to show a change.
  static constexpr int64_t kWindowNs = 5 * kSecond;

  explicit LiveViewBuilder(int64_t start_ns) : start_ns_(start_ns) {}

  void Add(const Event& event);
  void Add(const v1::Batch& batch);
  // `series` names the steps to show.
  v1::LiveView View(int64_t now_ns, const std::string& series);

 private:
  struct Thread {
    int32_t pid = 0;
    std::string name;
    bool has_ended = false;
    std::deque<Sample> samples;
  };

  const int64_t start_ns_;
  std::map<int32_t, Thread> threads_;
  std::map<std::string, std::deque<v1::Step>> steps_;
  google::protobuf::RepeatedPtrField<v1::Finding> findings_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_LIVE_VIEW_H_
