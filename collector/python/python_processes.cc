#include "collector/python/python_processes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/clock.h"

namespace stepscope {
namespace {

constexpr size_t kMaxModules = 1 << 16;

bool IsStillMapped(const PythonProcess& python) {
  return std::ranges::any_of(python.target->space.regions(), [&](const CodeRegion& region) {
    return region.module != nullptr && region.module->id() == python.interpreter->module_id &&
           region.bias == python.bias;
  });
}

std::shared_ptr<Memory> MemoryOf(const TargetProcess& process, int32_t live_tid) {
  return std::make_shared<ProgramMemory>(live_tid, *process.rights);
}

}  // namespace

const PythonProcess* PythonProcesses::Find(int32_t pid) const {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : &found->second;
}

void PythonProcesses::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  if (const PythonProcess* parent = Find(thread.creator.pid);
      parent != nullptr && thread.creator.pid != process.pid) {
    PythonProcess& child = processes_[process.pid] = *parent;
    child.target = &process;
    child.memory = MemoryOf(process, thread.tid);
    child.forked_from = thread.creator.pid;
  }
  // It has inherited this, unless it started before its creator had it.
  if (const PythonProcess* python = Find(process.pid)) {
    feed_->ReadPythonOf(process.thread_slots.at(thread.tid), thread.tid, python->description);
  }
}

void PythonProcesses::OnThreadEnd(const TargetProcess& process, const ThreadEnd& /*end*/) {
  if (process.thread_slots.empty()) processes_.erase(process.pid);
}

void PythonProcesses::OnExec(const TargetProcess& process, int32_t /*tid*/, const Moment& /*at*/) {
  processes_.erase(process.pid);
  Publish(process, 0);
  Search(process, process.pid);  // Whichever thread execs has that number by now.
}

void PythonProcesses::OnCodeChange(const TargetProcess& process, CodeChange change,
                                   int64_t /*time_ns*/, std::span<const ModulePtr> expected) {
  for (const ModulePtr& module : expected) InterpreterIn(*module);
  if (change == CodeChange::kAboutToLaunch) return;
  if (const PythonProcess* python = Find(process.pid)) {
    if (IsStillMapped(*python)) return;
    processes_.erase(process.pid);
    Publish(process, 0);
  }
  Search(process, process.LiveThread());
}

const InterpreterPtr& PythonProcesses::InterpreterIn(const Module& module) {
  if (by_module_.size() >= kMaxModules) by_module_.clear();
  const auto [entry, added] = by_module_.try_emplace(module.id());
  if (added) entry->second = FindInterpreter(module);
  return entry->second;
}

// A static program that also loads libpython runs its own copy, which has the lower address.
void PythonProcesses::Search(const TargetProcess& process, int32_t live_tid) {
  for (const CodeRegion& region : process.space.regions()) {
    if (region.module == nullptr) continue;
    const InterpreterPtr interpreter = InterpreterIn(*region.module);
    if (interpreter == nullptr) continue;
    if (!interpreter->refusal.empty())
      return Refuse(process.pid, *interpreter, interpreter->refusal);
    const std::optional<uint64_t> description =
        feed_->DescribePython(interpreter->runtime + region.bias, interpreter->layout);
    if (!description) return Refuse(process.pid, *interpreter, "too many builds are being read");
    Publish(process, *description);
    processes_[process.pid] = {
        &process,      interpreter, region.bias, *description, MemoryOf(process, live_tid),
        MonotonicNow()};
    return;
  }
}

void PythonProcesses::Refuse(int32_t pid, const Interpreter& interpreter,
                             absl::string_view reason) {
  refusal_ = absl::StrCat(interpreter.Name(), ", whose frames cannot be read: ", reason);
  if (!refusals_.insert(refusal_).second) return;
  output_->Add(Notice{.code = Notice::Code::kPythonUnreadable,
                      .pid = pid,
                      .subject = interpreter.Name(),
                      .detail = std::string(reason)});
}

void PythonProcesses::Publish(const TargetProcess& process, uint64_t description) {
  for (const auto& [tid, slot] : process.thread_slots) {
    feed_->ReadPythonOf(slot, tid, description);
  }
}

}  // namespace stepscope
