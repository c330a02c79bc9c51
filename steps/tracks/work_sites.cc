#include "steps/tracks/work_sites.h"

#include <algorithm>

#include "collector/python/code_study.h"

namespace stepscope {
namespace {

// With these many samples in requests and none in the job's own code, there is little of that.
constexpr int kSamplesForALibraryHandler = 12;
// Of the samples of the commonest function. Reading the request and logging take the rest.
constexpr double kShareOfALibraryHandler = 0.7;
// A greenlet can switch in any loop. Those deeper in the job's code are parts of some work.
constexpr size_t kFramesWithGreenletLoops = 3;

const ManagedCode* OutlineOf(const PythonFrame& frame) {
  return frame.code == nullptr ? nullptr : frame.code->study().outline.get();
}

// A generator's frame leaves the stack with each item.
bool CanBeCalledForWork(const PythonFrame& frame) {
  const uint32_t flags = frame.code->head().flags;
  return (flags & CodeHead::kFunction) != 0 && (flags & CodeHead::kGenerator) == 0 &&
         !frame.code->name().ends_with('>');
}

std::vector<const CodeLoop*> LoopsAround(const PythonFrame& frame) {
  std::vector<const CodeLoop*> loops;
  for (const CodeLoop& loop : OutlineOf(frame)->shape.loops()) {
    if (loop.line != 0 && loop.Contains(std::max(frame.unit, 0))) loops.push_back(&loop);
  }
  return loops;
}

bool MaySuspendIn(const TrackLook& look, const PythonFrame& frame, const CodeLoop& loop) {
  const uint32_t flags = frame.code->head().flags;
  if (look.track_kind == TrackKind::kGreenlet) return (flags & CodeHead::kResumable) == 0;
  const std::optional<Bytecode>& bytecode = frame.code->study().bytecode;
  if (!bytecode || (flags & CodeHead::kCoroutine) == 0) return false;
  const std::optional<Bytecode::Loop> found = LoopAt(*bytecode, loop.head);
  return found && bytecode->MayAwaitIn(*found);
}

bool SleepsIn(const TrackLook& look, size_t frame) {
  const PythonCode* callee = frame == 0 ? nullptr : look.stack->frames[frame - 1].code;
  return look.suspends() && callee != nullptr && callee->name() == "sleep";
}

size_t FrameCountOf(const TrackLook& look) {
  return look.track == 0 ? look.stack->frames.size() : look.track_frames;
}

// A job that serves nobody makes its own work: in loops, or else by starting a task for each piece.
void AddOwnWork(const TrackLook& look, std::vector<WorkSite>& sites) {
  const std::vector<PythonFrame>& frames = look.stack->frames;
  for (size_t index = look.track_frames; index < frames.size(); ++index) {
    // The event loop is then a part of that loop's pass.
    if (IsOwn(frames[index]) && !LoopsAround(frames[index]).empty()) return;
  }
  size_t own_frames = 0;
  for (size_t index = look.track_frames; index-- > 0;) {
    const PythonFrame& frame = frames[index];
    if (OutlineOf(frame) != nullptr && OutlineOf(frame)->is_importer) return;
    if (!IsOwn(frame)) continue;
    if (++own_frames == 1 && CanBeCalledForWork(frame)) sites.push_back({index});
    if (look.track_kind == TrackKind::kGreenlet && own_frames > kFramesWithGreenletLoops) return;
    for (const CodeLoop* loop : LoopsAround(frame)) {
      if (MaySuspendIn(look, frame, *loop))
        sites.push_back({.frame = index, .loop = loop, .sleeps = SleepsIn(look, index)});
    }
  }
}

}  // namespace

bool IsOwn(const PythonFrame& frame) {
  return OutlineOf(frame) != nullptr && OutlineOf(frame)->package.empty();
}

void StudyFrames(const PythonProcess& python, const PythonStack& stack) {
  for (const PythonFrame& frame : stack.frames) {
    if (frame.code != nullptr) StudyCode(*python.memory, *python.interpreter, *frame.code);
  }
}

std::vector<WorkSite> WorkSites::In(const PythonProcess& python, const TrackLook& look,
                                    const ServerThreads::Server* server) {
  std::vector<WorkSite> sites;
  if (server == nullptr && look.track == 0) return sites;
  StudyFrames(python, *look.stack);
  if (server == nullptr) {
    AddOwnWork(look, sites);
  } else {
    AddHandler(look, *server, sites);
    if (!has_handler_) AddLibraryHandler(look, *server, sites);
  }
  return sites;
}

// The outermost function of the job's own that is not idle code. If it stays for a connection, the
// passes of its `while` loop are the requests.
void WorkSites::AddHandler(const TrackLook& look, const ServerThreads::Server& server,
                           std::vector<WorkSite>& sites) {
  for (size_t index = FrameCountOf(look); index-- > 0;) {
    const PythonFrame& frame = look.stack->frames[index];
    if (OutlineOf(frame) != nullptr && OutlineOf(frame)->is_importer) return;
    if (!IsOwn(frame) || server.idle_code.contains(frame.code->head().address) ||
        frame.code->name().ends_with("<lambda>")) {
      continue;
    }
    if (!CanBeCalledForWork(frame)) return;
    WorkSite site{.frame = index, .serves = true, .is_root = index + 1 == FrameCountOf(look)};
    has_handler_ |= !site.is_root;
    sites.push_back(site);
    const std::vector<const CodeLoop*> loops = LoopsAround(frame);
    if (look.track != 0 && !loops.empty() && loops[0]->fetch_end == 0 &&
        MaySuspendIn(look, frame, *loops[0])) {
      site.loop = loops[0];
      site.sleeps = SleepsIn(look, index);
      sites.push_back(site);
    }
    return;
  }
}

// The innermost function that most of the work is in.
void WorkSites::AddLibraryHandler(const TrackLook& look, const ServerThreads::Server& server,
                                  std::vector<WorkSite>& sites) {
  if (look.kind != TrackLook::Kind::kSample) return;
  std::vector<size_t> frames;
  absl::flat_hash_set<uint64_t> seen;
  for (size_t index = 0; index < FrameCountOf(look); ++index) {
    const PythonFrame& frame = look.stack->frames[index];
    if (IsOwn(frame) && !server.idle_code.contains(frame.code->head().address)) return;
    if (OutlineOf(frame) == nullptr || OutlineOf(frame)->is_importer) return;
    if (CanBeCalledForWork(frame) && !server.idle_code.contains(frame.code->head().address) &&
        seen.insert(frame.code->head().address).second) {
      frames.push_back(index);
    }
  }
  // An event loop's own callbacks are no requests.
  if (frames.empty() || (look.track == 0 && has_tracks_)) return;
  has_tracks_ |= look.track != 0;
  for (const size_t index : frames) {
    Tally& tally = tallies_[look.stack->frames[index].code->head().address];
    most_samples_ = std::max(most_samples_, ++tally.samples);
    tally.depth = look.stack->frames.size() - index;
  }
  if (most_samples_ < kSamplesForALibraryHandler) return;
  const auto innermost = std::ranges::max_element(tallies_, {}, [this](const auto& entry) {
    return entry.second.samples >= kShareOfALibraryHandler * most_samples_ ? entry.second.depth : 0;
  });
  for (const size_t index : frames) {
    if (look.stack->frames[index].code->head().address != innermost->first) continue;
    sites.push_back({.frame = index, .serves = true, .is_library = true});
    has_handler_ = true;
    return tallies_.clear();
  }
}

}  // namespace stepscope
