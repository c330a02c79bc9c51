#include "collector/dump/python_census.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "collector/python/tasks.h"
#include "collector/python/variables.h"

namespace stepscope {
namespace {

constexpr size_t kMaxNamedThreads = 4096;
constexpr size_t kMaxNamesOfAGroup = 100;
constexpr size_t kMaxGroupsOfAProcess = 1024;

}  // namespace

absl::flat_hash_map<uint64_t, std::string> ReadThreadNames(const PythonProcess& python) {
  CachedMemory memory(python.memory.get());
  ObjectReader reader(&memory, *python.interpreter);
  const uint64_t active =
      InModule(reader, ModuleNamed(reader, python.runtime(), "threading"), "_active");
  absl::flat_hash_map<uint64_t, std::string> names;
  for (const uint64_t thread : reader.DictValues(active)) {
    if (names.size() == kMaxNamedThreads) break;
    const std::vector<Variable> attributes = Attributes(reader, thread);
    if (const std::optional<int64_t> pointer = IntAt(reader, Named(attributes, "_ident")))
      names[*pointer] = reader.Text(Named(attributes, "_name"));
  }
  return names;
}

std::vector<TaskGroupDump> ReadTaskGroups(const PythonProcess& python, PythonStackReader& stacks) {
  CachedMemory memory(python.memory.get());
  ObjectReader objects(&memory, *python.interpreter);
  TaskReader reader(&objects);
  std::vector<TaskGroupDump> groups;
  absl::flat_hash_map<uint64_t, size_t> group_of_place;
  for (const uint64_t address : TaskList().Read(reader, python.target->space, python.runtime())) {
    const std::optional<TaskReader::Task> task = reader.Read(address);
    if (!task) continue;
    uint64_t place = task->future == 0 ? 0 : 1;
    for (const python_frame& frame : task->chain)
      place = absl::HashOf(place, frame.code, frame.instruction);
    if (!group_of_place.contains(place)) {
      if (groups.size() == kMaxGroupsOfAProcess) continue;
      group_of_place[place] = groups.size();
      const uint64_t awaiter = reader.AwaiterOf(address);
      const std::optional<TaskReader::Task> outer =
          awaiter == 0 ? std::nullopt : reader.Read(awaiter);
      groups.push_back({.ready = task->future == 0,
                        .awaited_by = outer ? reader.NameOf(*outer) : "",
                        .chain = stacks.NameChain(python, task->chain)});
    }
    TaskGroupDump& group = groups[group_of_place[place]];
    if (++group.task_count <= kMaxNamesOfAGroup) group.names.push_back(reader.NameOf(*task));
  }
  std::ranges::stable_sort(groups, std::greater(), &TaskGroupDump::task_count);
  return groups;
}

}  // namespace stepscope
