#include "steps/live/path_builder.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/code_origin.h"

namespace stepscope {
namespace {

constexpr size_t kMaxSites = 50'000;
constexpr size_t kMaxNativePlaces = 48;
// An import that lasts this long is the job itself, as when a script trains as it is imported.
constexpr int64_t kLongestImportNs = 15 * kSecond;
constexpr int kMostOwnSamples = 8;

uint32_t OwnerNamed(absl::string_view name) {
  return name.empty() ? 0 : static_cast<uint32_t>(absl::HashOf(name)) | 1;
}

const Module* ModuleOf(const NativeFrame& frame) {
  return frame.region == nullptr || frame.region->IsGenerated() ? nullptr
                                                                : frame.region->module.get();
}

// The generated kernels of a mathematical library call nothing.
bool IsInVirtualMachine(const NativeStack& stack) {
  return std::ranges::any_of(stack.frames | std::views::drop(1), [](const NativeFrame& frame) {
    return frame.region != nullptr && frame.region->IsGenerated();
  });
}

void AddHidden(Path* path) {
  if (path->empty() || path->back().kind != Place::Kind::kHidden)
    path->push_back({.owner = 1, .kind = Place::Kind::kHidden, .traits = Place::kRuntimes});
}

}  // namespace

bool PathBuilder::Describe(const TargetProcess& process, const NativeStack* native,
                           const ManagedStack* managed, Observation* seen) {
  const int64_t time_ns = seen->to.time_ns;
  const bool is_whole =
      native != nullptr && !native->frames.empty() && native->end == StackEnd::kRoot;
  if (managed == nullptr) {
    if (!reads_native_code_ || native == nullptr) return false;
    seen->in_virtual_machine = IsInVirtualMachine(*native);
    seen->is_cut = !is_whole || !AddNative(process, native->frames, time_ns, &seen->path);
    return is_whole || seen->in_virtual_machine;
  }
  if (managed->end != ManagedStack::End::kRoot) return false;
  const std::span<const NativeFrame> frames =
      native == nullptr || !reads_native_code_ ? std::span<const NativeFrame>() : native->frames;
  const auto is_evaluating = [&](const NativeFrame& frame) {
    return runtime_->IsEvaluating(process.pid, frame);
  };
  const auto innermost = std::ranges::find_if(frames, is_evaluating);
  Thread& thread = threads_[seen->thread.tid];
  // Hits and cut stacks do not show it, and must compare with those that do.
  if (is_whole && reads_native_code_) {
    const auto outermost = std::find_if(frames.rbegin(), frames.rend(), is_evaluating);
    thread.host.clear();
    AddNative(process, {outermost.base(), frames.end()}, time_ns, &thread.host);
  }
  seen->path = thread.host;
  AddManaged(*managed, thread, seen);
  seen->is_cut |= managed->may_lack_inner_frames;
  if (seen->is_cut || thread.importing_since_ns != 0 || innermost == frames.end() ||
      innermost == frames.begin()) {
    return true;
  }
  seen->callee = EntryOf(innermost[-1]);
  seen->is_cut = !AddNative(process, {frames.begin(), innermost}, time_ns, &seen->path);
  return true;
}

void PathBuilder::AddManaged(const ManagedStack& stack, Thread& thread, Observation* seen) {
  const int64_t time_ns = seen->to.time_ns;
  const bool through_imports =
      thread.importing_since_ns != 0 && time_ns - thread.importing_since_ns > kLongestImportNs;
  runtime_->Outline(seen->thread.pid, stack, through_imports, &frames_);
  runtime_->FollowLoops(seen->thread, stack, frames_, time_ns);
  seen->path.reserve(seen->path.size() + frames_.size() * 3 / 2);  // Some have loops.
  if (!seen->path.empty() && !frames_.empty()) AddHidden(&seen->path);
  bool is_importing = false;
  for (const ManagedFrame& frame : frames_) {
    // A module's code is freed as its import ends. Any other is needed to tell where the thread is.
    seen->is_cut = frame.code == nullptr;
    if (frame.code == nullptr) break;
    const ManagedCode& code = *frame.code;
    is_importing |= code.is_importer;
    const auto traits = static_cast<uint8_t>(
        Place::kManaged | (code.is_resumable ? Place::kResumable : 0) |
        (code.is_runtimes ? Place::kRuntimes : 0) | (code.is_function ? 0 : Place::kNameless));
    AddFunction(
        {.id = code.key, .owner = OwnerNamed(code.package), .traits = traits}, code.shape,
        frame.position, [&] { return Site{.managed = frame.code}; }, &seen->path);
    for (const auto& [loop, count] : stack.counts) {
      if (loop.frame == frame.address)
        seen->counts.emplace_back(Site::IdOf(code.key, loop.head), count);
    }
  }
  if (!is_importing || thread.importing_since_ns == 0)
    thread.importing_since_ns = is_importing ? time_ns : 0;
  if (!stack.arrival || !stack.arrival->head || frames_.empty() || seen->is_cut) return;
  seen->arrival = Site::IdOf(frames_.back().code->key, *stack.arrival->head);
  seen->enters = stack.arrival->enters;
}

bool PathBuilder::AddNative(const TargetProcess& process, std::span<const NativeFrame> frames,
                            int64_t time_ns, Path* path) {
  const size_t begin = path->size();
  const Module* last_module = nullptr;
  Owner owner;
  for (const NativeFrame& frame : frames | std::views::reverse) {
    if (path->size() - begin >= kMaxNativePlaces) return true;
    const Module* module = ModuleOf(frame);
    if (module != nullptr && std::exchange(last_module, module) != module)
      owner = OwnerOf(process, *module);
    if (module == nullptr || owner.is_runtime) {
      if (!path->empty()) AddHidden(path);
      continue;
    }
    const uint64_t address = frame.address - frame.region->bias;
    const NativeFunctionPtr& function = functions_.At(frame.region->module, address, time_ns);
    if (function == nullptr) return false;
    const bool is_recursive =
        std::ranges::count(*path | std::views::drop(begin), function->key, &Place::id) > 0;
    AddFunction(
        {.id = function->key,
         .owner = owner.id,
         .traits = static_cast<uint8_t>(function->is_nameless ? Place::kNameless : 0)},
        function->shape, address, [&] { return Site{.native = function}; }, path);
    if (path->back().kind == Place::Kind::kLoop) {
      int& own = sites_[path->back().id].own_samples;
      own = std::clamp(own + (&frame == frames.data() ? 1 : -1), -kMostOwnSamples, kMostOwnSamples);
    }
    // Nothing within a recursion is a step.
    if (is_recursive) return true;
  }
  return true;
}

void PathBuilder::AddFunction(Place place, const CodeShape& shape, uint64_t position,
                              absl::FunctionRef<Site()> site, Path* path) {
  if (sites_.size() >= kMaxSites) sites_.clear();
  const uint64_t key = place.id;
  place.order = shape.OrderOf(position);
  path->push_back(place);
  if (place.is_own() && !sites_.contains(key)) sites_[key] = site();
  const bool is_managed = place.Has(Place::kManaged);
  const int inherited = is_managed ? place.traits & ~Place::kNameless : place.traits;
  place.kind = Place::Kind::kLoop;
  for (const CodeLoop& loop : shape.loops()) {
    if (!loop.Contains(position)) continue;
    place.id = Site::IdOf(key, loop.head);
    const bool is_testing = loop.tests_first && position == loop.head;
    place.traits = inherited | (is_managed && loop.line == 0 ? Place::kNameless : 0) |
                   (loop.tests_first ? Place::kTestsFirst : 0) |
                   (is_testing || loop.IsFetchingAt(position) ? Place::kFetching : 0);
    path->push_back(place);
    if (!sites_.contains(place.id)) (sites_[place.id] = site()).loop = &loop;
  }
}

ProbeId PathBuilder::EntryOf(const NativeFrame& frame) {
  const Module* module = ModuleOf(frame);
  if (module == nullptr) return 0;
  const uint64_t address = frame.address - frame.region->bias;
  const uint64_t start = entries_.Get(module->id(), address, [&] {
    return module->eh_frame().Find(address).value_or(EhFrame::Entry()).start;
  });
  return start == 0 ? 0 : start + frame.region->bias;
}

PathBuilder::Owner PathBuilder::OwnerOf(const TargetProcess& process, const Module& module) {
  const auto [owner, is_new] = owners_[process.pid].try_emplace(module.id());
  if (!is_new) return owner->second;
  std::error_code ignored;
  const std::string program =
      std::filesystem::read_symlink(absl::StrCat("/proc/", process.LiveThread(), "/exe"), ignored);
  const bool is_supplied = runtime_->Supplies(process.pid, module);
  const bool is_program = program.starts_with(module.path()) && !is_supplied;
  return owner->second = {
             is_program ? 0 : OwnerNamed(module.path()),
             !is_program && (is_supplied || OriginOf(module.path()) != CodeOrigin::kJob)};
}

const Site* PathBuilder::Find(SiteId site) const {
  const auto found = sites_.find(site);
  return found == sites_.end() ? nullptr : &found->second;
}

}  // namespace stepscope
