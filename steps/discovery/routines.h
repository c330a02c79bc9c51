#ifndef STEPSCOPE_STEPS_DISCOVERY_ROUTINES_H_
#define STEPSCOPE_STEPS_DISCOVERY_ROUTINES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "collector/python/python_processes.h"
#include "collector/unwind/unwinder.h"
#include "steps/discovery/trail.h"

namespace stepscope {

// Turns stacks into paths, and reads the code of the few functions that matter.
class Routines {
 public:
  // Null if the stack is cut, and so says nothing of its outer loops. `process` and `python` are
  // null together.
  std::shared_ptr<const Path> PathOf(const NativeStack& native, const PythonProcess* process,
                                     const PythonStack* python);

  // `process` is that of a thread that has been seen in it.
  void Study(const Routine& routine, const PythonProcess* process);

  // Grows when code is seen for the first time.
  size_t size() const { return by_address_.size() + python_.size(); }
  // Once it is full, all paths must be dropped, and then it must be cleared.
  bool full() const;
  void Clear();

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  void AddNative(const NativeFrame& frame, Path& path);
  void AddPython(const PythonFrame& frame, Path& path);
  Routine& NativeRoutine(const ModulePtr& module, const EhFrame::Entry& entry);
  std::shared_ptr<Routine::Study> StudyOf(uint64_t key);
  void StudyNative(const Routine& routine);

  absl::node_hash_map<Key, Routine> native_;             // By module and entry.
  absl::node_hash_map<Key, Routine> python_;             // By address and fingerprint.
  absl::flat_hash_map<Key, const Routine*> by_address_;  // Null where there is no unwind data.
  absl::flat_hash_map<uint64_t, std::weak_ptr<Routine::Study>> studies_;
};

// Nothing if it has gone.
std::optional<Bytecode> ReadBytecode(const PythonProcess& process, const PythonCode& code);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_ROUTINES_H_
