#ifndef STEPSCOPE_COLLECTOR_PYTHON_TASKS_H_
#define STEPSCOPE_COLLECTOR_PYTHON_TASKS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/bpf/python_records.h"
#include "collector/elf/elf_file.h"
#include "collector/process/address_space.h"
#include "collector/python/objects.h"

namespace stepscope {

// Reads a process's asyncio tasks from outside, while it runs.
class TaskReader {
 public:
  static constexpr size_t kMaxTasks = 1 << 16;

  // From 3.14 tasks are in linked lists, and the file that holds _asyncio says where.
  struct ListOffsets {
    static std::optional<ListOffsets> In(const ElfFile& file);

    uint64_t node = 0;
    uint64_t threads_head = 0;
  };

  struct Task {
    std::vector<python_frame> chain;  // As AwaitChainOf gives it.
    uint64_t name = 0;
    uint64_t future = 0;
  };

  // `reader` must outlive it.
  explicit TaskReader(ObjectReader* reader) : reader_(*reader) {}

  int minor() const { return reader_.minor(); }

  // Up to 3.13: the set of all tasks, or zero if asyncio has not been imported.
  uint64_t FindSet(uint64_t runtime);
  // These two give at most kMaxTasks, of which some may have ended.
  std::vector<uint64_t> ListSet(uint64_t set);
  std::vector<uint64_t> ListLinked(uint64_t runtime, const ListOffsets& offsets);

  // Nothing unless it is suspended. It has no future if it is ready to run.
  std::optional<Task> Read(uint64_t task);
  std::string NameOf(const Task& task);
  // The task that waits for this one: by an await, gather, wait, wait_for, shield or a task group.
  // Zero if there is none.
  uint64_t AwaiterOf(uint64_t task);

 private:
  // Zero unless the callback wakes a task itself.
  uint64_t TaskWokenBy(uint64_t callback);
  std::vector<uint64_t> CallbacksOf(uint64_t future);
  std::vector<uint64_t> ObjectsBoundTo(uint64_t callback);

  ObjectReader& reader_;
  int coroutine_field_ = 0;  // Of a task. Zero until one has been read.
};

// Lists one process's tasks, and remembers where its version keeps them.
class TaskList {
 public:
  std::vector<uint64_t> Read(TaskReader& reader, const AddressSpace& space, uint64_t runtime);

 private:
  uint64_t set_ = 0;
  std::optional<TaskReader::ListOffsets> offsets_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_TASKS_H_
