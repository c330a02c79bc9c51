#include "collector/known_waits.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"

namespace stepscope {
namespace {

// At most 12 MB, and a tenth of that with stacks of the usual depth.
constexpr size_t kMaxKnownWaits = 1024;
constexpr size_t kMaxLocationsOfAWait = 256;
// Entries hold their files open, and those of ended threads take the room of new ones.
constexpr int64_t kKnownForNs = 10 * kSecond;

bool IsWorthKeeping(const NativeStack& native, const RawStack& raw) {
  // Generated code can be renamed where it lies.
  const auto is_from_a_file = [](const NativeFrame& frame) {
    return frame.region != nullptr && !frame.region->IsGenerated();
  };
  const auto& [used_frame_pointers, searched_for_caller, python_incomplete] = raw.doubts;
  return native.end == StackEnd::kRoot && !native.in_signal_handler && !used_frame_pointers &&
         !searched_for_caller && !python_incomplete &&
         std::max(native.frames.size(), raw.locations.size()) <= kMaxLocationsOfAWait &&
         std::ranges::all_of(native.frames, is_from_a_file);
}

}  // namespace

const KnownWaits::Stacks* KnownWaits::Find(uint64_t key, const AddressSpace& space,
                                           const StackCopy& copy) const {
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second == nullptr) return nullptr;
  const Entry& entry = *found->second;
  const auto is_in_copy = [&](const NativeFrame& caller) {
    uint64_t return_address = 0;
    return copy.Read(caller.sp - kReturnAddressSize, &return_address) &&
           return_address == caller.address + 1;
  };
  const auto is_unchanged = [&](const Mapping& then) {
    const CodeRegion* now = space.Find(then.address);
    return now == then.region && now->module != nullptr && now->module->id() == then.module &&
           now->bias == then.bias;
  };
  return std::ranges::all_of(entry.stacks.native.frames | std::views::drop(1), is_in_copy) &&
                 std::ranges::all_of(entry.mappings, is_unchanged)
             ? &entry.stacks
             : nullptr;
}

void KnownWaits::Add(uint64_t key, const NativeStack& native, const RawStack& raw,
                     int64_t time_ns) {
  if (time_ns - emptied_ns_ > kKnownForNs) {
    entries_.clear();
    emptied_ns_ = time_ns;
  }
  if (entries_.size() >= kMaxKnownWaits && !entries_.contains(key)) return;
  const auto [found, is_first] = entries_.try_emplace(key);
  if (is_first || !IsWorthKeeping(native, raw)) return;
  found->second = std::make_unique<Entry>(Entry{{native, raw}});
  std::vector<Mapping>& mappings = found->second->mappings;
  for (const NativeFrame& frame : native.frames) {
    if (std::ranges::count(mappings, frame.region, &Mapping::region) == 0)
      mappings.push_back(
          {frame.address, frame.region, frame.region->module->id(), frame.region->bias});
  }
}

}  // namespace stepscope
