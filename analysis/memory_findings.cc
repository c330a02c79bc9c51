#include "analysis/memory_findings.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/explanation.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

using MemorySamples = std::vector<const MemoryHistory::Sample*>;

// Without steps, a program's start or one phase of it can grow for a good while.
constexpr int64_t kShortestGrowthNs = 1500 * kMillisecond;
constexpr int64_t kShortestGrowthWithoutStepsNs = 30 * kSecond;
constexpr double kFewestGrowingSteps = 8;
// One or two samples can be temporaries that have passed for kept.
constexpr size_t kFewestSamplesOfAnOwner = 3;
constexpr double kSmallestOwnerShare = 0.2;
constexpr size_t kMaxNamedOwners = 3;
// A worker copies some tens of megabytes merely by running Python.
constexpr int64_t kLeastCopiedBytes = 64 << 20;
constexpr uint64_t kFewestCopySamples = 12;
// The ten years that times in a batch are limited to.
constexpr double kLongestTimeLeftNs = 3e17;

std::string Bytes(double bytes) {
  return FormatBytes(static_cast<uint64_t>(std::clamp(bytes, 0.0, 1e18)));
}

MemorySamples SamplesOf(const std::deque<MemoryHistory::Sample>& all, const std::set<int32_t>& pids,
                        int64_t from_ns) {
  MemorySamples chosen;
  for (const MemoryHistory::Sample& sample : all) {
    if (sample.time_ns >= from_ns && pids.contains(sample.pid)) chosen.push_back(&sample);
  }
  return chosen;
}

double SumOf(const MemorySamples& samples) {
  double bytes = 0;
  for (const MemoryHistory::Sample* sample : samples) bytes += static_cast<double>(sample->bytes);
  return bytes;
}

// A line of the job's code, with the memory of all the paths through it.
struct Owner {
  CodeSite site;
  double bytes = 0;
  size_t sample_count = 0;
  std::map<PathId, double> bytes_by_path;
};
using OwnerKey = std::pair<FunctionId, uint32_t>;

std::optional<CodeSite> OwningLine(PathId path, const CodePaths& paths) {
  const std::vector<CodeSite> sites = paths.Sites(path);
  const CodeSite* line = MainSite(sites, paths);
  if (line == nullptr) return std::nullopt;
  // The C library's memcpy is nobody's line.
  const CodePaths::Function& named = paths.function(line->function);
  if (named.origin == CodeOrigin::kSystem && !named.is_python) return std::nullopt;
  // A lambda has no name, but its line says more than that of its caller.
  for (const CodeSite* inner = line + 1; inner != sites.data() + sites.size(); ++inner) {
    const CodePaths::Function& function = paths.function(inner->function);
    if (function.is_python && function.origin == CodeOrigin::kJob && !function.is_plumbing &&
        inner->line != line->line)
      line = inner;
  }
  return *line;
}

std::map<OwnerKey, Owner> ByOwner(const MemorySamples& samples, const CodePaths& paths) {
  std::map<OwnerKey, Owner> owners;
  for (const MemoryHistory::Sample* sample : samples) {
    const std::optional<CodeSite> site = OwningLine(sample->path, paths);
    if (!site) continue;
    Owner& owner = owners[{site->function, site->line}];
    owner.site = *site;
    owner.bytes += static_cast<double>(sample->bytes);
    owner.bytes_by_path[sample->path] += static_cast<double>(sample->bytes);
    owner.sample_count += sample->bytes > 0 ? 1 : 0;
  }
  return owners;
}

// ", mostly in Cache.put (cache.py:12)", if one function of a library has over half of it.
std::string InLibrary(const Owner& owner, const CodePaths& paths) {
  std::map<OwnerKey, double> by_site;
  for (const auto& [path, bytes] : owner.bytes_by_path) {
    const std::vector<CodeSite> sites = paths.Sites(path);
    const CodeSite* inner = LibrarySite(sites, MainSite(sites, paths), paths);
    if (inner == nullptr) continue;
    double& total = by_site[{inner->function, inner->line}];
    total += bytes;
    if (total > owner.bytes / 2) return ", mostly in " + Where(paths.PlaceOf(*inner));
  }
  return "";
}

// Sets the culprit, and returns "f (a.py:3)" or a list with shares. Empty if no line stands out.
std::string NameOwners(const std::map<OwnerKey, Owner>& owners, double all_bytes,
                       const CodePaths& paths, v1::Finding* finding) {
  std::vector<const Owner*> named;
  for (const Owner& owner : owners | std::views::values) {
    if (owner.bytes > 0 && owner.bytes >= kSmallestOwnerShare * all_bytes &&
        owner.sample_count >= kFewestSamplesOfAnOwner)
      named.push_back(&owner);
  }
  if (named.empty()) return "";
  std::ranges::stable_sort(named, std::greater(), &Owner::bytes);
  named.resize(std::min(named.size(), kMaxNamedOwners));
  *finding->mutable_culprit() = paths.PlaceOf(named[0]->site);
  if (named.size() == 1 && named[0]->bytes > all_bytes / 2)
    return Where(finding->culprit()) + InLibrary(*named[0], paths);
  std::vector<std::string> parts;
  parts.reserve(named.size());
  for (const Owner* owner : named) {
    parts.push_back(absl::StrCat(Where(paths.PlaceOf(owner->site)), " for ",
                                 Share(owner->bytes, std::max(all_bytes, owner->bytes))));
  }
  return Listed(parts);
}

std::string WhoKeepsIt(const MemoryHistory& memory, const std::set<int32_t>& pids, int64_t from_ns,
                       const CodePaths& paths, v1::Finding* finding) {
  MemorySamples kept = SamplesOf(memory.kept(), pids, from_ns);
  const bool has_allocations = std::ranges::any_of(kept, &MemoryHistory::Sample::from_allocator);
  // Recycled pages have no path until their owners are known.
  std::erase_if(kept, [&](const auto* one) {
    return one->from_allocator != has_allocations || one->path == 0;
  });
  std::map<OwnerKey, Owner> owners = ByOwner(kept, paths);
  if (!has_allocations) {
    // A line that frees most of what it touches has only left its pages to another.
    for (const auto& [key, freed] : ByOwner(SamplesOf(memory.freed(), pids, from_ns), paths)) {
      if (const auto owner = owners.find(key);
          owner != owners.end() && freed.bytes > owner->second.bytes)
        owners.erase(owner);
    }
  }
  const std::string names = NameOwners(owners, SumOf(kept), paths, finding);
  if (names.empty()) return " Samples do not show which line keeps it.";
  return absl::StrCat(has_allocations ? " It is allocated in " : " It is written to in ", names,
                      ".");
}

std::string NameOfProcess(int32_t pid, const MemoryHistory::Process& process) {
  const ThreadInfo& thread = process.main_thread;
  if (thread == nullptr) return absl::StrCat("process ", pid);
  return absl::StrCat("process ", pid, " (", Printable(thread->name()),
                      thread->has_rank() ? absl::StrCat(", rank ", thread->rank()) : "", ")");
}

std::string NameOfLimit(const v1::MemoryReading::Limit& limit) {
  const std::string size = FormatBytes(limit.limit_bytes());
  return limit.cgroup().empty() ? absl::StrCat("the host's ", size)
                                : absl::StrCat("the limit of ", size, " of its cgroup");
}

struct Growth {
  int32_t pid = 0;
  const MemoryHistory::Process* process = nullptr;
  MemoryTrend trend;
};

// The fastest first.
std::vector<Growth> GrowingProcesses(const MemoryHistory& memory, const SteadyStretch& stretch) {
  int64_t shortest_ns = kShortestGrowthWithoutStepsNs;
  if (stretch.step_count > 0) {
    const double step_ns =
        static_cast<double>(stretch.to_ns - stretch.from_ns) / stretch.step_count;
    shortest_ns = std::max<int64_t>(kShortestGrowthNs, std::llround(kFewestGrowingSteps * step_ns));
  }
  std::vector<Growth> growing;
  for (const auto& [pid, process] : memory.processes()) {
    if (const std::optional<MemoryTrend> trend =
            FindMemoryTrend(process.floors.buckets(), stretch.from_ns, stretch.to_ns, shortest_ns))
      growing.push_back({pid, &process, *trend});
  }
  std::ranges::stable_sort(growing, std::greater(),
                           [](const Growth& one) { return one.trend.bytes_per_ns(); });
  return growing;
}

}  // namespace

std::optional<v1::Finding> FindMemoryGrowth(const MemoryHistory& memory, const v1::Run& run,
                                            const SteadyStretch& stretch, const CodePaths& paths) {
  const std::vector<Growth> growing = GrowingProcesses(memory, stretch);
  if (growing.empty()) return std::nullopt;
  const auto& [pid, process, trend] = growing[0];
  double bytes_per_ns = 0;
  std::set<int32_t> pids;
  for (const Growth& one : growing) {
    bytes_per_ns += one.trend.bytes_per_ns();
    pids.insert(one.pid);
  }
  const auto length_ns = static_cast<double>(stretch.to_ns - stretch.from_ns);
  const double step_ns = stretch.step_count > 0 ? length_ns / stretch.step_count : 0;
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_MEMORY_GROWTH);
  finding.set_id("memory/growth");
  finding.set_step_count(std::llround(stretch.step_count));
  finding.mutable_memory_growth()->set_bytes_per_second(std::llround(bytes_per_ns * kSecond));
  finding.mutable_memory_growth()->set_bytes_per_step(std::llround(bytes_per_ns * step_ns));
  const double last_bytes =
      static_cast<double>(trend.last.bytes) +
      trend.bytes_per_ns() * static_cast<double>(stretch.to_ns - trend.last.start_ns);
  std::string& text = *finding.mutable_text();
  absl::StrAppend(
      &text, "Memory grows by ",
      step_ns > 0 ? Bytes(bytes_per_ns * step_ns) + " in each step"
                  : Bytes(bytes_per_ns * 60 * kSecond) + " a minute",
      growing.size() > 1 ? absl::StrCat(", over ", growing.size(), " processes") : "",
      ", and has not levelled off. ",
      pid == run.pid() && growing.size() == 1 ? "It" : Capitalized(NameOfProcess(pid, *process)),
      " went from ", FormatBytes(trend.first.bytes), " to ", Bytes(last_bytes), " in ",
      FormatDuration(stretch.to_ns - trend.first.start_ns), ".");
  text += WhoKeepsIt(memory, pids, trend.first.start_ns, paths, &finding);
  if (const std::optional<v1::MemoryReading>& reading = process->limit_reading;
      reading && !memory.first_killed()) {
    const auto since_ns =
        static_cast<double>(stretch.to_ns - run.start_unix_ns() - reading->offset_ns());
    const double left_ns =
        static_cast<double>(reading->limit().available_bytes()) / bytes_per_ns - since_ns;
    finding.mutable_memory_growth()->set_time_left_ns(
        std::llround(std::clamp(left_ns, 0.0, kLongestTimeLeftNs)));
    absl::StrAppend(&text, " At this rate it reaches ", NameOfLimit(reading->limit()),
                    left_ns < kSecond
                        ? " at any moment"
                        : " in " + FormatDuration(finding.memory_growth().time_left_ns()),
                    ".");
  }
  finding.set_advice(
      absl::StrCat("Look for a list, cache or history that holds on to ",
                   finding.has_culprit() ? "what that line makes" : "something from each step",
                   ", and bound it or keep only what you need."));
  return finding;
}

std::optional<v1::Finding> FindCopyOnWrite(const MemoryHistory& memory, const CodePaths& paths) {
  std::set<int32_t> pids;
  const MemoryHistory::Process* largest = nullptr;
  int32_t largest_pid = 0;
  for (const auto& [pid, process] : memory.processes()) {
    if (process.copied_bytes < kLeastCopiedBytes || process.copy_sample_count < kFewestCopySamples)
      continue;
    pids.insert(pid);
    if (largest != nullptr && largest->copied_bytes >= process.copied_bytes) continue;
    largest = &process;
    largest_pid = pid;
  }
  if (largest == nullptr) return std::nullopt;
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_COPY_ON_WRITE);
  finding.set_id("memory/copies");
  const MemorySamples copied = SamplesOf(memory.copied(), pids, 0);
  const std::string names = NameOwners(ByOwner(copied, paths), SumOf(copied), paths, &finding);
  finding.set_text(absl::StrCat(
      "The forked ", NameOfProcess(largest_pid, *largest), " has copied about ",
      FormatBytes(largest->copied_bytes), " of its parent's memory by writing to it",
      names.empty() ? "" : ", in " + names, ".",
      pids.size() > 1 ? " So " + std::string(pids.size() > 2 ? "have " : "has ") +
                            Plural(pids.size() - 1, "other") + "."
                      : "",
      " That takes memory from the host, although the process's own size does not show it."));
  finding.set_advice(
      "Python writes to every object that it reads. Keep shared data in arrays or tensors in place "
      "of lists and dicts, and call gc.freeze() before the fork.");
  return finding;
}

std::optional<v1::Finding> FindOutOfMemory(const MemoryHistory& memory) {
  const std::optional<MemoryHistory::Process>& killed = memory.first_killed();
  if (!killed || killed->main_thread == nullptr) return std::nullopt;
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_OUT_OF_MEMORY);
  finding.set_id("memory/killed");
  finding.set_text(absl::StrCat(
      "The kernel killed ", NameOfProcess(killed->main_thread->pid(), *killed),
      " for lack of memory.",
      killed->most_bytes > 0 ? " It was last seen to hold " + FormatBytes(killed->most_bytes) : "",
      killed->limit_reading ? ", against " + NameOfLimit(killed->limit_reading->limit()) : "",
      killed->most_bytes > 0 ? "." : "",
      memory.killed_count() > 1
          ? " It killed " + Plural(memory.killed_count() - 1, "other") + " too."
          : ""));
  finding.set_advice(
      "Give the job more memory, or have it hold less: smaller batches, or fewer workers.");
  return finding;
}

void ExplainPageFaults(const MemoryHistory& memory, const SteadyStretch& stretch,
                       v1::Finding* finding) {
  if (finding->chain().empty()) return;
  const std::set<int32_t> pids = {finding->chain(0).pid()};
  const double freed = SumOf(SamplesOf(memory.freed(), pids, stretch.from_ns));
  const double kept = SumOf(SamplesOf(memory.kept(), pids, stretch.from_ns));
  const double copied = SumOf(SamplesOf(memory.copied(), pids, stretch.from_ns));
  if (freed > std::max(kept, 0.0) + copied) {
    *finding->mutable_text() += " Most of that memory is freed and then touched again.";
    finding->set_advice(
        "Reuse the buffers, or have glibc's malloc keep what is freed: start the job with "
        "MALLOC_MMAP_THRESHOLD_=1073741824 and MALLOC_TRIM_THRESHOLD_=4294967296.");
  } else if (copied > std::max(kept, 0.0)) {
    *finding->mutable_text() += " Most of that memory is copied from the process that forked it.";
    finding->set_advice(
        "Write less to the memory that was there before the fork, or fork less often.");
  } else if (kept > 0) {
    *finding->mutable_text() += " Most of that memory is new, and stays.";
    finding->set_advice("Keep less from each step, or set the memory aside once, before the loop.");
  } else {
    finding->set_advice("Reuse that line's buffers. If it maps a file, keep the file mapped.");
  }
}

}  // namespace stepscope
