#ifndef STEPSCOPE_STEPS_DISCOVERY_TRACE_WRITER_H_
#define STEPSCOPE_STEPS_DISCOVERY_TRACE_WRITER_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "steps/discovery/observation.h"
#include "steps/discovery/target.h"

namespace stepscope {

namespace trace {
class Event;
class Moment;
class Trace;
}  // namespace trace

// Writes what discovery is told as a Trace of trace.proto, in pieces. It stops after 64 MB.
class TraceWriter {
 public:
  TraceWriter(int32_t root_pid, std::function<void(TraceChunk)> output);
  ~TraceWriter();

  void Add(const TargetEvent& event);
  void AddName(SiteId site, const SiteName& name);
  void Flush();

 private:
  struct Thread {
    Moment last;
    Path path;
  };

  void Write(const Observation& seen, trace::Event* out);
  void Write(const ThreadBegan& began, trace::Event* out);
  void Write(const ProgramBegan& began, trace::Event* out);
  static void Write(const CommandRead& read, trace::Event* out);
  void Write(const ThreadEnd& end, trace::Event* out);
  void Write(const ProbeChange& change, trace::Event* out);
  void Write(const StepNamed& named, trace::Event* out);
  void Write(const HitsLost& lost, trace::Event* out);
  void Write(const Tick& tick, trace::Event* out);
  void WriteHead(const ThreadId& thread, const Moment& at, trace::Event* out);
  void WriteMoment(int32_t tid, const Moment& at, trace::Moment* out);
  // Addresses and hashes become small numbers. Zero stays zero.
  uint32_t Number(uint64_t id);

  const std::function<void(TraceChunk)> output_;
  std::unique_ptr<trace::Trace> pending_;
  size_t pending_bytes_ = 0;
  size_t written_bytes_ = 0;
  absl::flat_hash_map<uint64_t, uint32_t> numbers_{{0, 0}};
  absl::flat_hash_map<int32_t, Thread> threads_;  // Thread 0 has the times that are no thread's.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_TRACE_WRITER_H_
