#include "analysis/stages/stage_samples.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

using Words = std::initializer_list<absl::string_view>;

bool IsIn(const v1::Place& place, Words files) {
  return std::ranges::any_of(
      files, [&](absl::string_view file) { return absl::EndsWith(place.file(), file); });
}

// "Queue.get" and "Queue<int>::Get" are both "get".
std::string MethodOf(const v1::Place& place) {
  const std::string& name = place.function();
  return absl::AsciiStrToLower(name.substr(name.find_last_of(".:") + 1));
}

bool RunsTasks(const v1::Place& place) {
  return IsIn(place, {"/concurrent/futures/thread.py", "/concurrent/futures/process.py",
                      "/multiprocessing/pool.py", "/torch/utils/data/_utils/worker.py"}) &&
         IsOneOf(MethodOf(place), {"_worker", "_process_worker", "worker", "_worker_loop"});
}

Role RoleInStandardLibrary(const v1::Place& place) {
  const std::string verb = MethodOf(place);
  if (IsOneOf(verb, {"join", "_shutdown", "_run_once", "_exit_function"})) return Role::kAway;
  if (!IsIn(place, {"/queue.py", "/multiprocessing/queues.py", "/multiprocessing/connection.py",
                    "/multiprocessing/pool.py", "/concurrent/futures/_base.py"})) {
    return Role::kWork;
  }
  if (IsOneOf(verb, {"put", "send", "send_bytes"})) return Role::kGive;
  return IsOneOf(verb,
                 {"get", "recv", "recv_bytes", "poll", "wait", "next", "result", "as_completed"})
             ? Role::kTake
             : Role::kWork;
}

Role GuessRole(const v1::Place& place) {
  const std::string verb = MethodOf(place);
  if (IsOneOf(verb, {"get", "pop", "take", "recv", "receive", "dequeue", "wait_and_pop"}))
    return Role::kTake;
  return IsOneOf(verb, {"put", "push", "send", "enqueue", "give"}) ? Role::kGive : Role::kWork;
}

// What a pool's worker has called: a Python function, or else native code, which the worker's own
// frame stands for.
std::optional<CodeSite> LibraryTask(const std::vector<CodeSite>& sites, const CodePaths& paths) {
  const auto place = [&](const CodeSite& site) { return paths.function(site.function).place; };
  auto caller = std::ranges::find_if(sites, RunsTasks, place);
  if (caller == sites.end()) return std::nullopt;
  if (IsIn(place(*caller), {"/thread.py"})) {
    ++caller;
    if (caller == sites.end() || MethodOf(place(*caller)) != "run") return std::nullopt;
  }
  const auto task = std::next(caller);
  if (task == sites.end()) return *caller;
  const std::string file = place(*task).file();
  const bool is_plumbing = absl::StrContains(file, "/concurrent/futures/") ||
                           absl::StrContains(file, "/multiprocessing/") ||
                           absl::StrContains(file, "/torch/utils/data/");
  return is_plumbing ? std::nullopt : std::optional(*task);
}

// The worker of a package's own pool, such as joblib's: a function that both takes from one of
// Python's queues and has the job's code below it.
std::set<FunctionId> PoolWorkers(const StageTally& tally, const CodePaths& paths) {
  std::set<FunctionId> takers;
  std::set<FunctionId> callers;
  for (const StageTally::Key& key : tally.cells | std::views::keys) {
    std::vector<FunctionId> above;
    const CodePaths::Function* caller = nullptr;
    for (const CodeSite& site : paths.Sites(key.path)) {
      const CodePaths::Function& function = paths.function(site.function);
      if (!function.is_python) continue;
      if (caller != nullptr && caller->origin == CodeOrigin::kPackage &&
          function.origin == CodeOrigin::kSystem && MethodOf(function.place) == "get" &&
          RoleInStandardLibrary(function.place) == Role::kTake)
        takers.insert(above.back());
      if (function.is_own()) callers.insert(above.begin(), above.end());
      above.push_back(site.function);
      caller = &function;
    }
  }
  std::erase_if(takers, [&](FunctionId taker) { return !callers.contains(taker); });
  return takers;
}

// With `packages`, their Python code counts as the job's.
PathMeaning MeaningOf(PathId path, const CodePaths& paths, const std::set<FunctionId>& workers,
                      bool packages) {
  PathMeaning meaning;
  for (const CodeSite& site : paths.Sites(path)) {
    const CodePaths::Function& function = paths.function(site.function);
    const v1::Place& place = function.place;
    meaning.is_python |= function.is_python;
    if (place.file().starts_with("<frozen importlib"))
      return {.role = Role::kAway, .is_python = true};
    const bool is_callback = IsIn(place, {"/asyncio/events.py"}) && MethodOf(place) == "_run";
    if (is_callback || RunsTasks(place) || workers.contains(site.function)) {
      meaning = {.in_pool = true, .on_event_loop = is_callback, .is_python = true};
    } else if (function.origin == CodeOrigin::kSystem) {
      meaning.is_between_callbacks |= MethodOf(place) == "_run_once";
      if (meaning.role != Role::kWork && !meaning.role_is_guessed) continue;
      if (const Role role = RoleInStandardLibrary(place); role != Role::kWork) {
        meaning.role = role;
        meaning.role_is_guessed = false;
      }
    } else {
      if (const Role role = GuessRole(place); role != Role::kWork || !meaning.role_is_guessed) {
        meaning.role = role;
        meaning.role_is_guessed = true;
      }
      if (function.is_own() || (packages && function.is_python && function.has_name))
        meaning.own.push_back(site);
    }
  }
  return meaning;
}

Role RoleOf(const StageTally::Key& key, const PathMeaning& meaning) {
  if (meaning.role != Role::kWork && (!meaning.role_is_guessed || key.reason == v1::REASON_LOCK))
    return meaning.role;
  if (key.reason == v1::REASON_PIPE) return key.writing ? Role::kGive : Role::kTake;
  return key.reason == v1::REASON_LOCK ? Role::kLock : Role::kWork;
}

// A library that looks for the results of its own workers sleeps in between, as joblib does. So a
// package's sleep is a wait for items if the package runs the job's code in another thread.
class PollFinder {
 public:
  PollFinder(const StageTally& tally, const CodePaths& paths) : paths_(paths) {
    for (const StageTally::Key& key : tally.cells | std::views::keys) {
      if (!IsWork(key.reason)) continue;
      std::string caller;
      for (const CodeSite& site : paths.Sites(key.path)) {
        const CodePaths::Function& function = paths.function(site.function);
        if (function.is_own() && !caller.empty()) workers_[caller].insert(key.tid);
        caller = PackageOf(function.place.file());
      }
    }
  }

  bool IsPoll(const StageTally::Key& key) const {
    if (key.reason != v1::REASON_SLEEP) return false;
    const auto found = workers_.find(PackageOf(paths_.Leaf(key.path).place.file()));
    return found != workers_.end() && found->second.size() > found->second.count(key.tid);
  }

 private:
  const CodePaths& paths_;
  std::map<std::string, std::set<int32_t>> workers_;  // By package.
};

}  // namespace

bool StageSample::is_idle() const {
  return at_queue() && !IsWork(key.reason) && !IsQueueing(key.reason) &&
         key.reason != v1::REASON_GIL;
}

int StageSample::DepthOf(FunctionId function) const {
  const auto site = std::ranges::find(meaning->own, function, &CodeSite::function);
  return site == meaning->own.end() ? -1 : static_cast<int>(site - meaning->own.begin());
}

StageSamples::StageSamples(const StageTally& tally, const CodePaths& paths) {
  for (const StageTally::Key& key : tally.cells | std::views::keys) meanings_[key.path];
  const std::set<FunctionId> workers = PoolWorkers(tally, paths);
  // A job that is installed as a package has no code of its own but its launcher.
  for (const bool packages : {false, true}) {
    bool has_functions = false;
    for (auto& [path, meaning] : meanings_) {
      meaning = MeaningOf(path, paths, workers, packages);
      has_functions |= !meaning.own.empty() &&
                       paths.function(meaning.own.back().function).place.function() != "<module>";
    }
    if (has_functions) break;
  }
  for (auto& [path, meaning] : meanings_) {
    if (!meaning.in_pool || meaning.on_event_loop || !meaning.own.empty() ||
        meaning.role != Role::kWork)
      continue;
    if (const std::optional<CodeSite> task = LibraryTask(paths.Sites(path), paths)) {
      meaning.own = {*task};
      meaning.is_library_task = true;
    }
  }
  const PollFinder polls(tally, paths);
  samples_.reserve(tally.cells.size());
  for (const auto& [key, amount] : tally.cells) {
    const PathMeaning& meaning = meanings_.at(key.path);
    samples_.push_back(
        {key, amount, &meaning, polls.IsPoll(key) ? Role::kTake : RoleOf(key, meaning)});
  }
}

}  // namespace stepscope
