#include "collector/python/tasks.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "collector/python/coroutines.h"
#include "collector/python/outside_walk.h"
#include "collector/python/variables.h"

namespace stepscope {
namespace {

// A task is a future, and then has the future that it waits for, its coroutine and its name. A
// future's size is private and moves with patch releases, so the coroutine is searched for.
constexpr int kFirstCoroutineField = 10;
constexpr int kLastCoroutineField = 22;
// Of a future. The first callback has a field of its own, and the others are in a list.
constexpr int kFirstCallbackField = 1;
constexpr int kCallbacksField = 3;
constexpr uint64_t kMostCallbacks = 4;
// Futures between a task and its awaiter, as in wait_for(shield(gather(...))).
constexpr size_t kMostFuturesBetween = 8;
constexpr size_t kMostBoundObjects = 16;
constexpr size_t kMostThreadsWithTasks = 1024;

// The words of .AsyncioDebug.
struct PublishedTaskOffsets {
  uint64_t task[6];
  uint64_t task_node;
  uint64_t interpreter[2];
  uint64_t thread[3];
  uint64_t threads_head;
};

}  // namespace

std::optional<TaskReader::ListOffsets> TaskReader::ListOffsets::In(const ElfFile& file) {
  const ElfFile::Section* section = file.FindSection(".AsyncioDebug");
  if (section == nullptr) return std::nullopt;
  PublishedTaskOffsets published{};
  const std::vector<uint8_t> bytes = file.ReadAddress(section->header.sh_addr, sizeof published);
  if (bytes.size() != sizeof published) return std::nullopt;
  std::memcpy(&published, bytes.data(), sizeof published);
  return ListOffsets{published.task_node, published.threads_head};
}

uint64_t TaskReader::FindSet(uint64_t runtime) {
  const uint64_t weak_set = InModule(reader_, ModuleNamed(reader_, runtime, "asyncio.tasks"),
                                     reader_.minor() >= 12 ? "_scheduled_tasks" : "_all_tasks");
  return weak_set == 0 ? 0 : Named(Attributes(reader_, weak_set), "data");
}

// A set has two counts, a mask and a table of keys with their hashes. Each key is a weak reference.
std::vector<uint64_t> TaskReader::ListSet(uint64_t set) {
  struct Entry {
    uint64_t key;
    int64_t hash;  // -1 once it has been removed.
  };
  std::vector<Entry> table(std::min(reader_.Field(set, 2), 4 * kMaxTasks) + 1);
  if (!reader_.memory().Read(reader_.Field(set, 3), table.data(), table.size() * sizeof(Entry)))
    return {};
  std::vector<uint64_t> tasks;
  for (const Entry& entry : table) {
    if (entry.key != 0 && entry.hash != -1 && tasks.size() < kMaxTasks) tasks.push_back(entry.key);
  }
  // In the order of their addresses, neighbours share a read.
  std::ranges::sort(tasks);
  for (uint64_t& task : tasks) task = reader_.Field(task, 0);
  return tasks;
}

std::vector<uint64_t> TaskReader::ListLinked(uint64_t runtime, const ListOffsets& offsets) {
  Memory& memory = reader_.memory();
  std::vector<uint64_t> tasks;
  for (const auto& [pointer, state] :
       ListThreadStates(memory, reader_.layout(), runtime, kMostThreadsWithTasks)) {
    const uint64_t head = state + offsets.threads_head;
    for (uint64_t node = memory.Word(head); node != head && node != 0 && tasks.size() < kMaxTasks;
         node = memory.Word(node)) {
      tasks.push_back(node - offsets.node);
    }
  }
  // A list that changes during the walk can lead round in a circle.
  std::ranges::sort(tasks);
  tasks.erase(std::ranges::unique(tasks).begin(), tasks.end());
  return tasks;
}

std::optional<TaskReader::Task> TaskReader::Read(uint64_t task) {
  for (int field = kFirstCoroutineField; coroutine_field_ == 0 && field <= kLastCoroutineField;
       ++field) {
    if (reader_.TypeName(reader_.Field(task, field)) == "coroutine") coroutine_field_ = field;
  }
  if (coroutine_field_ == 0) return std::nullopt;
  Task read{AwaitChainOf(reader_, reader_.Field(task, coroutine_field_)),
            reader_.Field(task, coroutine_field_ + 1), reader_.Field(task, coroutine_field_ - 1)};
  if (read.chain.empty()) return std::nullopt;
  return read;
}

std::string TaskReader::NameOf(const Task& task) {
  const std::optional<int64_t> number = IntAt(reader_, task.name);
  return number ? absl::StrCat("Task-", *number) : reader_.Text(task.name);
}

// Each way to wait leaves a callback on the future, from which the waiter can be reached:
//
//   await          a built-in method of the waiting task
//   task group     a method of the group, which knows its task
//   the others     a closure or a partial that holds another future, which the task awaits
uint64_t TaskReader::AwaiterOf(uint64_t task) {
  std::vector<uint64_t> futures = {task};
  for (size_t next = 0; next < futures.size(); ++next) {
    for (const uint64_t callback : CallbacksOf(futures[next])) {
      if (const uint64_t woken = TaskWokenBy(callback); woken != 0) return woken;
      for (const uint64_t bound : ObjectsBoundTo(callback)) {
        if (futures.size() < kMostFuturesBetween && std::ranges::count(futures, bound) == 0 &&
            reader_.TypeName(bound).ends_with("Future")) {
          futures.push_back(bound);
        }
      }
    }
  }
  return 0;
}

uint64_t TaskReader::TaskWokenBy(uint64_t callback) {
  const std::string type = reader_.TypeName(callback);
  const uint64_t self = reader_.Field(callback, 1);
  if (type == "TaskWakeupMethWrapper") return reader_.Field(callback, 0);
  if (type == "builtin_function_or_method")
    return reader_.TypeName(self).ends_with("Task") ? self : 0;
  return type == "method" ? Named(Attributes(reader_, self), "_parent_task") : 0;
}

// A list has its size and then its items, which here pair a callback with its context.
std::vector<uint64_t> TaskReader::CallbacksOf(uint64_t future) {
  std::vector<uint64_t> callbacks = {reader_.Field(future, kFirstCallbackField)};
  const uint64_t list = reader_.Field(future, kCallbacksField);
  const uint64_t count = list == 0 ? 0 : std::min(reader_.Field(list, 0), kMostCallbacks);
  for (uint64_t index = 0; index < count; ++index) {
    const uint64_t pair = reader_.memory().Word(reader_.Field(list, 1) + index * sizeof list);
    callbacks.push_back(reader_.memory().Word(pair + reader_.layout().tuple_items));
  }
  return callbacks;
}

std::vector<uint64_t> TaskReader::ObjectsBoundTo(uint64_t callback) {
  const std::string type = reader_.TypeName(callback);
  if (type != "functools.partial" && type != "function") return {};
  std::vector<uint64_t> objects = reader_.TupleItems(
      type == "function" ? reader_.memory().Word(callback + reader_.layout().function_closure)
                         : reader_.Field(callback, 1));
  objects.resize(std::min(objects.size(), kMostBoundObjects));
  for (uint64_t& object : objects) object = type == "function" ? reader_.Field(object, 0) : object;
  return objects;
}

std::vector<uint64_t> TaskList::Read(TaskReader& reader, const AddressSpace& space,
                                     uint64_t runtime) {
  if (reader.minor() < 14) {
    if (set_ == 0) set_ = reader.FindSet(runtime);
    return set_ == 0 ? std::vector<uint64_t>() : reader.ListSet(set_);
  }
  for (const CodeRegion& region : space.regions()) {
    if (!offsets_ && !region.IsGenerated())
      offsets_ = TaskReader::ListOffsets::In(*region.module->file());
  }
  return offsets_ ? reader.ListLinked(runtime, *offsets_) : std::vector<uint64_t>();
}

}  // namespace stepscope
