#include "steps/tracks/track_signs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "base/file.h"
#include "collector/reasons/listeners.h"

namespace stepscope {
namespace {

// A script starts its loop soon after it imports the library. A probe that came only with the first
// stack of a task would miss the first steps.
constexpr int64_t kTrialAfterImportNs = 500 * kMillisecond;
// The module is in sys.modules by then.
constexpr int64_t kLoadingNs = 20 * kMillisecond;
// Samples between tasks do not show the event loop.
constexpr int64_t kEventLoopLastsNs = 2 * kSecond;

bool IsModuleNamed(const CodeRegion* region, absl::string_view prefix) {
  return region != nullptr && region->module != nullptr &&
         absl::StartsWith(BaseName(region->module->path()), prefix);
}

bool HasCoroutine(const PythonStack& stack) {
  return std::ranges::any_of(stack.frames, [](const PythonFrame& frame) {
    return frame.code != nullptr && (frame.code->head().flags & CodeHead::kCoroutine) != 0;
  });
}

bool IsInFile(const PythonFrame& frame, absl::string_view part) {
  return frame.code != nullptr && absl::StrContains(frame.code->file(), part);
}

// A loop in native code may have no frame of asyncio's around it, but it is not the selectors'.
bool IsIdleEventLoop(const PythonStack& stack, const stack_record& wait) {
  return IsEpollWait(static_cast<int32_t>(wait.registers[REGISTER_SYSCALL])) &&
         !stack.frames.empty() &&
         (!IsInFile(stack.frames[0], "/selectors.py") || HasAsyncioFrame(stack));
}

}  // namespace

bool HasAsyncioFrame(const PythonStack& stack) {
  return std::ranges::any_of(stack.frames,
                             [](const PythonFrame& frame) { return IsInFile(frame, "/asyncio/"); });
}

void TrackSigns::OnCodeChange(const TargetProcess& process, bool is_loaded_now, int64_t time_ns) {
  // A trial lasts while the imports go on.
  for (int64_t* until_ns : {&tasks_expected_until_ns_, &greenlets_expected_until_ns_}) {
    if (is_loaded_now && time_ns < *until_ns)
      *until_ns = std::max(*until_ns, time_ns + kTrialAfterImportNs);
  }
  const auto note = [&](bool& has_module, int64_t& expected_until_ns) {
    if (std::exchange(has_module, true) || !is_loaded_now) return;
    loaded_ns_ = time_ns;
    expected_until_ns = time_ns + kTrialAfterImportNs;
  };
  for (const CodeRegion& region : process.space.regions()) {
    // 3.15 has _asyncio built in, and asyncio imports ssl just before it.
    if (IsModuleNamed(&region, "_asyncio.") || IsModuleNamed(&region, "_ssl.cpython-315"))
      note(has_asyncio_module_, tasks_expected_until_ns_);
    if (IsModuleNamed(&region, "_greenlet."))
      note(has_greenlet_module_, greenlets_expected_until_ns_);
  }
}

void TrackSigns::OnHit(const TrackLook& look, Thread& thread) {
  seen_ns_ = std::max(seen_ns_, look.to.time_ns);
  has_seen_await_ |= look.kind == TrackLook::Kind::kAwait || look.kind == TrackLook::Kind::kWakeUp;
  thread.is_in_event_loop |= look.kind == TrackLook::Kind::kAwait;
}

void TrackSigns::OnStack(const TrackLook& look, const stack_record& record, Thread& thread) {
  seen_ns_ = std::max(seen_ns_, look.to.time_ns);
  thread.is_in_event_loop = !thread.runs_greenlets &&
                            (HasCoroutine(*look.stack) || (look.kind == TrackLook::Kind::kWait &&
                                                           IsIdleEventLoop(*look.stack, record)));
}

// A greenlet's stack ends at its own first function, so the thread's first frame changes.
bool TrackSigns::ShowsFirstGreenlet(const TrackLook& look, const NativeStack* native,
                                    Thread& thread) const {
  if (!has_greenlet_module_ || thread.runs_greenlets || has_seen_await_ ||
      look.stack->frames.empty() || look.stack->end != PythonStack::End::kRoot) {
    return false;
  }
  const uint64_t before = std::exchange(thread.first_frame, look.stack->frames.back().address);
  const bool has_changed = before != 0 && before != thread.first_frame;
  if (thread.is_in_event_loop) return false;
  if (native == nullptr) return has_changed || look.kind == TrackLook::Kind::kGreenletSwitch;
  return (has_changed || before == 0) &&
         std::ranges::any_of(native->frames, [](const NativeFrame& frame) {
           return IsModuleNamed(frame.region, "_greenlet.");
         });
}

void TrackSigns::OnEventLoop(int64_t time_ns) {
  has_event_loop_ = true;
  tasks_expected_until_ns_ = std::max(tasks_expected_until_ns_, time_ns + kEventLoopLastsNs);
}

bool TrackSigns::HasJustLoaded(int64_t now_ns) const { return now_ns < loaded_ns_ + kLoadingNs; }

}  // namespace stepscope
