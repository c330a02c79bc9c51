#ifndef STEPSCOPE_COLLECTOR_PYTHON_STACK_READER_H_
#define STEPSCOPE_COLLECTOR_PYTHON_STACK_READER_H_

#include <cstdint>
#include <functional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "collector/python/code_cache.h"
#include "collector/python/outside_walk.h"
#include "collector/python/python_processes.h"
#include "collector/python/python_stack.h"

namespace stepscope {

// Turns the addresses that a walk gives into frames with their code and line.
class PythonStackReader {
 public:
  PythonStackReader(const PythonProcesses* processes, PythonFeed* feed)
      : processes_(processes), feed_(feed) {}

  // `record` is the bytes of a python_record, or empty.
  PythonStack& Decode(const PythonProcess& process, std::span<const uint8_t> record);
  // Takes and gives a suspended task's frames, outermost first.
  std::vector<FramePtr> NameChain(const PythonProcess& process,
                                  const std::vector<python_frame>& chain);

  // For one round of snapshots: it remembers each process's thread states.
  Subscription::SnapshotReader WaitingThreadReader() const;
  // Shows the stacks of running threads. They may be torn, so they serve only to find code.
  void Peek(const PythonProcess& process, const std::function<void(const PythonStack&)>& visit);

  const PythonProcesses& processes() const { return *processes_; }
  CodeCache& codes() { return codes_; }

 private:
  const PythonCode* CodeOf(const PythonProcess& process, const python_frame& frame);
  std::optional<int32_t> UnitOf(const PythonProcess& process, const PythonCode& code,
                                uint32_t instruction);
  ThreadId ThreadWithPointer(const TargetProcess& process, uint64_t pointer);

  const PythonProcesses* processes_;
  PythonFeed* feed_;
  CodeCache codes_;
  PythonStack stack_;
  // Where the threads of a free-threaded 3.14 have their copies of a code object's bytecode.
  absl::flat_hash_map<uint64_t, std::vector<uint64_t>> copies_;
  absl::flat_hash_map<uint64_t, int32_t> tid_of_pointer_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_STACK_READER_H_
