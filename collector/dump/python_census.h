#ifndef STEPSCOPE_COLLECTOR_DUMP_PYTHON_CENSUS_H_
#define STEPSCOPE_COLLECTOR_DUMP_PYTHON_CENSUS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/python/stack_reader.h"

namespace stepscope {

// The names of a process's threading.Thread objects, by their threads' pointers.
absl::flat_hash_map<uint64_t, std::string> ReadThreadNames(const PythonProcess& python);

// The fields are those of stepscope.v1.Dump.TaskGroup.
struct TaskGroupDump {
  uint32_t task_count = 0;
  std::vector<std::string> names;
  bool ready = false;
  std::string awaited_by;
  std::vector<FramePtr> chain;  // Outermost first.
};

// All of a process's suspended asyncio tasks, the largest group first.
std::vector<TaskGroupDump> ReadTaskGroups(const PythonProcess& python, PythonStackReader& stacks);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_DUMP_PYTHON_CENSUS_H_
