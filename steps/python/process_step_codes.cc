#include "steps/python/process_step_codes.h"

#include <algorithm>
#include <optional>

#include "base/clock.h"

namespace stepscope {
namespace {

constexpr size_t kMaxCodes = 4096;
constexpr size_t kMaxExamined = 100'000;
constexpr size_t kObjectsAtOnce = 4000;
// A script calls its functions within milliseconds of its start, so a new process is watched
// closely.
constexpr int64_t kYouthNs = 500 * kMillisecond;
constexpr int64_t kYouthfulPeekNs = kMillisecond;
// The search takes a fifth of a core at most, and much less once it has seen every module.
constexpr int64_t kRestFactor = 4;
constexpr int64_t kFullCheckRestFactor = 500;

}  // namespace

void ProcessStepCodes::CopyFrom(const ProcessStepCodes& parent) {
  for (const StepCodePtr& code : parent.in_order_) {
    auto copy = std::make_shared<StepCode>(*code);
    copy->watched_since_ns = INT64_MAX;
    copy->runs_here = copy->is_on_tracks = false;
    Add(std::move(copy));
  }
  // What the parent has yet to search is searched there, and found here once it runs.
  modules_ = parent.modules_;
  is_copy_ = true;
}

void ProcessStepCodes::OnStack(const PythonProcess& process, const PythonStack& stack,
                               int64_t time_ns) {
  ExamineStack(process, stack);
  for (const PythonFrame& frame : stack.frames) {
    const auto found = by_address_.find(frame.code == nullptr ? 0 : frame.code->head().address);
    if (found == by_address_.end()) continue;
    for (const StepCodePtr& code : found->second) {
      if (code->runs_here || !code->IsCodeOf(frame)) continue;
      code->runs_here = true;
      code->first_run_ns = std::min(code->first_run_ns, time_ns);
      changed_ = true;
    }
  }
}

void ProcessStepCodes::ExamineStack(const PythonProcess& process, const PythonStack& stack) {
  for (const PythonFrame& frame : stack.frames) {
    if (frame.code == nullptr) continue;
    const CodeHead& head = frame.code->head();
    if (examined_.size() >= kMaxExamined) examined_.clear();
    if (!examined_.emplace(head.address, head.fingerprint).second) continue;
    if (finder_->MayMatch(frame.code->name(), frame.code->file())) {
      Memory& memory = *process.memory;
      ObjectReader reader(&memory, *process.interpreter);
      Examine(reader, *process.interpreter, *frame.code);
      // Code that was gone before it could be read may be made again, with the same fingerprint.
      if (const std::optional<CodeHead> now = reader.Code(head.address);
          now && now->fingerprint != head.fingerprint) {
        examined_.erase({head.address, head.fingerprint});
        continue;
      }
    }
    if (AllSeenRunning()) continue;
    CodeSearch defined;
    defined.AddCode(head.address, frame.code->name());
    Continue(process, defined, kObjectsAtOnce);
  }
}

void ProcessStepCodes::Examine(ObjectReader& reader, const Interpreter& interpreter,
                               const PythonCode& code) {
  const auto known = by_address_.find(code.head().address);
  if (in_order_.size() >= kMaxCodes ||
      (known != by_address_.end() && known->second.back()->IsCodeOf({.code = &code}))) {
    return;
  }
  for (StepCodePtr& match : finder_->Match(reader, interpreter, code)) Add(std::move(match));
}

void ProcessStepCodes::Continue(const PythonProcess& process, CodeSearch& search,
                                size_t max_objects) {
  Memory& memory = *process.memory;
  CachedMemory cached(&memory);
  const Interpreter& interpreter = *process.interpreter;
  ObjectReader reader(&cached, interpreter);
  absl::flat_hash_map<uint64_t, std::string> files;
  search.Run(reader, max_objects, [&](const CodeHead& head, const std::string& name) {
    const auto [file, added] = files.try_emplace(head.file);
    if (added) file->second = reader.Text(head.file);
    if (!finder_->MayMatch(name, file->second)) return;
    Examine(reader, interpreter,
            stacks_->codes().Add(reader, interpreter.version.minor, head, name));
  });
}

int64_t ProcessStepCodes::Search(const PythonProcess& process, int64_t now_ns) {
  if (AllSeenRunning()) {
    search_ = {};
    modules_ = {};
    return INT64_MAX;
  }
  const bool young = now_ns - start_ns_ < kYouthNs && (!is_copy_ || in_order_.empty());
  if (young)
    stacks_->Peek(process, [&](const PythonStack& stack) { ExamineStack(process, stack); });
  if (now_ns >= next_search_ns_) {
    const int64_t cpu_before = ReadClock(CLOCK_THREAD_CPUTIME_ID);
    const auto cost = [&] { return ReadClock(CLOCK_THREAD_CPUTIME_ID) - cpu_before; };
    Memory& memory = *process.memory;
    ObjectReader reader(&memory, *process.interpreter);
    if (search_.done() &&
        (now_ns >= next_full_check_ns_ || modules_.HasImported(reader, process.runtime()))) {
      modules_.AddChanged(reader, process.runtime(), &search_);
      next_full_check_ns_ = now_ns + kFullCheckRestFactor * cost();
    }
    if (!search_.done()) Continue(process, search_, kObjectsAtOnce);
    next_search_ns_ = now_ns + (kRestFactor + 1) * cost();
  }
  if (young) return now_ns + kYouthfulPeekNs;
  return search_.done() ? INT64_MAX : next_search_ns_;
}

void ProcessStepCodes::DropFreed(const PythonProcess& process) {
  Memory& memory = *process.memory;
  ObjectReader reader(&memory, *process.interpreter);
  std::erase_if(in_order_, [&](const StepCodePtr& code) {
    if (code->watched_since_ns == INT64_MAX || !code->IsFreed(reader)) return false;
    // It stays known by address, for the records that are still in the ring.
    code->watched_since_ns = INT64_MAX;
    return changed_ = true;
  });
}

void ProcessStepCodes::Add(StepCodePtr code) {
  std::vector<StepCodePtr>& here = by_address_[code->code->head().address];
  std::erase_if(here, [&](const StepCodePtr& old) {
    if (old->IsCodeOf({.code = code->code.get()})) return false;
    std::erase(in_order_, old);
    // Code that a job makes anew for each task comes back with fingerprints that it had before.
    examined_.erase({old->code->head().address, old->code->head().fingerprint});
    return true;
  });
  here.push_back(code);
  in_order_.push_back(std::move(code));
  changed_ = true;
}

// The first function of a name to be imported is often a library's, and is never called.
bool ProcessStepCodes::AllSeenRunning() const {
  uint32_t series = 0;
  for (const StepCodePtr& code : in_order_) {
    if (code->first_run_ns != INT64_MAX) series |= 1U << code->series;
  }
  return series == finder_->all_series();
}

}  // namespace stepscope
