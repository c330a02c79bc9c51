#include "collector/process/perf_map.h"

#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "collector/access/target_root.h"

namespace stepscope {
namespace {

constexpr int64_t kRefreshAfterMissNs = 10 * kMillisecond;
// Code can be replaced at an address that has a name already.
constexpr int64_t kRefreshNs = 250 * kMillisecond;
// Files are stamped at the kernel's tick.
constexpr int64_t kFileClockLagNs = 20 * kMillisecond;
constexpr uint64_t kBytesAtOnce = 4 << 20;
constexpr size_t kMaxEntries = 200'000;
constexpr size_t kMaxNameBytes = 256;
constexpr size_t kComparedBytes = 256;

// Anyone can write in /tmp, so the file must be the process's owner's or root's.
UniqueFd OpenIfOwn(const TargetProcess& target, const std::string& path) {
  const std::string folder = absl::StrCat("/proc/", target.LiveThread());
  UniqueFd file = TargetRoot::Of(target.LiveThread(), target.rights).Open(path);
  struct stat process{};
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || stat(folder.c_str(), &process) != 0) return {};
  return status.st_uid == process.st_uid || status.st_uid == 0 ? std::move(file) : UniqueFd();
}

}  // namespace

PerfMap PerfMap::AfterExec(int64_t time_ns) {
  PerfMap map;
  map.stale_before_ = absl::FromUnixNanos(time_ns + UnixOffset() - kFileClockLagNs);
  return map;
}

FramePtr PerfMap::FrameAt(const TargetProcess& process, uint64_t address, int64_t now_ns) {
  const auto find = [&] { return IsBehind() ? nullptr : Find(address); };
  FramePtr frame = find();
  if (now_ns - refreshed_ns_ <
      (frame == nullptr && (file_.valid() || jit_dump_) ? kRefreshAfterMissNs : kRefreshNs))
    return frame;
  refreshed_ns_ = now_ns;
  Refresh(process);
  RefreshJitDump(process);
  return find();
}

void PerfMap::CatchUp(const TargetProcess& process, const std::function<bool()>& has_room) {
  RefreshJitDump(process);
  while (IsBehind() && has_room()) RefreshJitDump(process);
}

void PerfMap::Refresh(const TargetProcess& process) {
  const std::string path = absl::StrCat("/tmp/perf-", process.inner_pid, ".map");
  if (UniqueFd file = OpenIfOwn(process, path); file.valid()) file_ = std::move(file);
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) return;
  if (absl::TimeFromTimespec(status.st_mtim) < stale_before_) return;
  const auto size = static_cast<uint64_t>(status.st_size);

  std::string text(last_bytes_.size(), '\0');
  if (size < read_bytes_ ||
      !ReadAt(file_.get(), read_bytes_ - text.size(), text.data(), text.size()) ||
      text != last_bytes_) {
    entries_.clear();
    read_bytes_ = 0;
    last_bytes_.clear();
  }
  text.resize(std::min(size - read_bytes_, kBytesAtOnce));
  if (!ReadAt(file_.get(), read_bytes_, text.data(), text.size())) return;
  // The last line may be half written. One that fills the buffer is skipped.
  if (const size_t whole = text.rfind('\n') + 1; whole != 0 || text.size() < kBytesAtOnce) {
    text.resize(whole);
  }
  if (text.empty()) return;
  AddLines(text);
  read_bytes_ += text.size();
  last_bytes_ = text.substr(text.size() - std::min(text.size(), kComparedBytes));
}

void PerfMap::AddLines(absl::string_view text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> parts = absl::StrSplit(line, absl::MaxSplits(' ', 2));
    uint64_t start = 0;
    uint64_t size = 0;
    if (parts.size() == 3 && absl::SimpleHexAtoi(parts[0], &start) &&
        absl::SimpleHexAtoi(parts[1], &size)) {
      Add(start, size, parts[2]);
    }
  }
}

void PerfMap::RefreshJitDump(const TargetProcess& process) {
  for (const CodeRegion& region : process.space.regions()) {
    if (jit_dump_ || region.module == nullptr || !JitDump::IsOne(region.module->path())) continue;
    if (UniqueFd file = OpenIfOwn(process, region.module->path()); file.valid())
      jit_dump_.emplace(std::move(file), process);
  }
  if (!jit_dump_) return;
  for (JitDump::Code& code : jit_dump_->ReadMore()) {
    if (const FramePtr moved = code.moved_from == 0 ? nullptr : Find(code.moved_from)) {
      code.name = moved->function->name;
      entries_.erase(code.moved_from);
    }
    Add(code.start, code.size, code.name);
  }
}

void PerfMap::Add(uint64_t start, uint64_t size, absl::string_view name) {
  if (start + size <= start) return;
  auto first = entries_.lower_bound(start);
  if (first != entries_.begin() && std::prev(first)->second.end > start) --first;
  entries_.erase(first, entries_.lower_bound(start + size));
  name = absl::StripAsciiWhitespace(name).substr(0, kMaxNameBytes);
  if (entries_.size() < kMaxEntries && !name.empty())
    entries_[start] = {.end = start + size, .name = std::string(name)};
}

FramePtr PerfMap::Find(uint64_t address) {
  const auto next = entries_.upper_bound(address);
  if (next == entries_.begin() || std::prev(next)->second.end <= address) return nullptr;
  Entry& entry = std::prev(next)->second;
  if (entry.frame == nullptr) {
    entry.frame = std::make_shared<const Frame>(
        Frame{MakeFunction({.name = std::move(entry.name), .module = "[generated code]"})});
  }
  return entry.frame;
}

}  // namespace stepscope
