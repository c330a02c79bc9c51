#include "daemon/live_view.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/file.h"
#include "base/text.h"
#include "exporter/proto_enums.h"

namespace stepscope {
namespace {

// These fill a large terminal, and keep a view within one packet.
constexpr size_t kLiveSteps = 256;
constexpr size_t kLiveFunctionsOfEachKind = 60;
constexpr size_t kLiveThreads = 64;
constexpr size_t kLiveFindings = 8;
constexpr size_t kLiveNameBytes = 160;
constexpr size_t kLiveSentenceBytes = 1024;

// The part of a sample's time that lies in the window. A wait that goes on is reported ever more
// rarely, so the latest of them counts until now.
int64_t WallSince(const Sample& sample, bool is_latest, int64_t from_ns, int64_t now_ns) {
  if (!sample.exact()) return sample.end().time_ns >= from_ns ? sample.weight.wall_ns() : 0;
  const int64_t end_ns = is_latest && sample.ongoing ? now_ns : sample.end().time_ns;
  return std::max<int64_t>(end_ns - std::max(sample.at.time_ns, from_ns), 0);
}

class FunctionTally {
 public:
  void Add(const Stack& stack, int64_t wall_ns, int64_t cpu_ns) {
    const Function& leaf = *stack.UserLeaf();
    absl::flat_hash_set<uint64_t> counted;
    for (const FramePtr& frame : stack.frames) {
      const Function& function = *frame->function;
      if (function.kind != leaf.kind || !counted.insert(function.key).second) continue;
      v1::FunctionTime& time = TimeOf(function);
      time.set_wall_ns(time.wall_ns() + wall_ns);
      time.set_cpu_ns(time.cpu_ns() + cpu_ns);
    }
    v1::FunctionTime& own = TimeOf(leaf);
    own.set_self_wall_ns(own.self_wall_ns() + wall_ns);
    own.set_self_cpu_ns(own.self_cpu_ns() + cpu_ns);
  }

  void MoveBusiestTo(v1::LiveView& view) {
    std::vector<v1::FunctionTime*> rest;
    for (auto& [key, time] : times_) rest.push_back(&time);
    const auto take_largest = [&](auto size) {
      std::ranges::sort(rest, {}, size);
      for (size_t count = 0; count < kLiveFunctionsOfEachKind && !rest.empty();
           ++count, rest.pop_back())
        *view.add_functions() = std::move(*rest.back());
    };
    take_largest([](const auto* time) { return std::pair(time->self_wall_ns(), time->wall_ns()); });
    take_largest([](const auto* time) { return std::pair(time->self_cpu_ns(), time->cpu_ns()); });
  }

 private:
  v1::FunctionTime& TimeOf(const Function& function) {
    const auto [entry, is_new] = times_.try_emplace(function.key);
    v1::FunctionTime& time = entry->second;
    if (!is_new) return time;
    time.set_name(ValidUtf8(function.name, kLiveNameBytes));
    time.set_module(ValidUtf8(BaseName(function.module), kLiveNameBytes));
    time.set_file(ValidUtf8(BaseName(function.file), kLiveNameBytes));
    time.set_line(function.line);
    return time;
  }

  absl::flat_hash_map<uint64_t, v1::FunctionTime> times_;
};

void SetPlace(const Stack& stack, v1::Place& place) {
  const FunctionPtr& leaf = stack.UserLeaf();
  place.set_function(ValidUtf8(leaf->name, kLiveNameBytes));
  place.set_module(ValidUtf8(BaseName(leaf->module), kLiveNameBytes));
  place.set_file(ValidUtf8(BaseName(leaf->file), kLiveNameBytes));
  for (const FramePtr& frame : stack.frames) {
    if (frame->function == leaf) place.set_line(frame->line);
  }
}

struct StackTime {
  int64_t wall_ns = 0;
  int64_t cpu_ns = 0;
};

// A thread's time of one reason, and a stack of the function that has most of it.
struct TimeOfReason {
  void Add(const Stack& stack, int64_t ns) {
    wall_ns += ns;
    const int64_t sum_ns = by_function_ns[stack.UserLeaf()->key] += ns;
    if (sum_ns <= usual_ns) return;
    usual_ns = sum_ns;
    usual_stack = &stack;
  }

  int64_t wall_ns = 0;
  absl::flat_hash_map<uint64_t, int64_t> by_function_ns;
  int64_t usual_ns = -1;
  const Stack* usual_stack = nullptr;
};

// Fills in what a thread has done most, and adds its functions' times.
void Tally(const std::deque<Sample>& samples, int64_t from_ns, int64_t now_ns,
           v1::LiveView::Thread& thread, FunctionTally& of_busy, FunctionTally& of_idle) {
  absl::flat_hash_map<const Stack*, StackTime> stacks;
  std::map<Reason, TimeOfReason> activities;
  // Each sample stands for a whole period, so the oldest may reach out of the window.
  int64_t left_ns = now_ns - from_ns;
  for (const Sample& sample : samples | std::views::reverse) {
    const int64_t wall_ns =
        std::min(WallSince(sample, &sample == &samples.back(), from_ns, now_ns), left_ns);
    left_ns -= wall_ns;
    const int64_t cpu_ns = std::min(sample.weight.cpu_ns, wall_ns);
    stacks[sample.stack.get()].wall_ns += wall_ns;
    stacks[sample.stack.get()].cpu_ns += cpu_ns;
    thread.set_cpu_ns(thread.cpu_ns() + cpu_ns);
    activities[sample.reason()].Add(*sample.stack, wall_ns);
  }
  if (activities.empty()) return;
  const auto& [reason, activity] =
      *std::ranges::max_element(activities, {}, [](const auto& one) { return one.second.wall_ns; });
  thread.set_reason(AfterUnspecified<v1::Reason>(reason));
  SetPlace(*activity.usual_stack, *thread.mutable_place());
  thread.set_stopped(samples.back().state == ThreadState::kStopped);
  FunctionTally& functions = std::ranges::all_of(samples, &Sample::ongoing) ? of_idle : of_busy;
  for (const auto& [stack, time] : stacks) functions.Add(*stack, time.wall_ns, time.cpu_ns);
}

}  // namespace

void LiveViewBuilder::Add(const Event& event) {
  if (const auto* start = std::get_if<ThreadStart>(&event)) {
    threads_[start->thread.tid] = {start->thread.pid, start->name};
  } else if (const auto* rename = std::get_if<ThreadRename>(&event)) {
    if (threads_.contains(rename->thread.tid)) threads_[rename->thread.tid].name = rename->name;
  } else if (const auto* end = std::get_if<ThreadEnd>(&event)) {
    threads_[end->thread.tid].has_ended = true;
  } else if (const auto* sample = std::get_if<Sample>(&event)) {
    threads_[sample->thread.tid].samples.push_back(*sample);
  }
}

void LiveViewBuilder::Add(const v1::Batch& batch) {
  for (const v1::Step& step : batch.steps()) {
    std::deque<v1::Step>& latest = steps_[step.name()];
    if (latest.size() == kLiveSteps) latest.pop_front();
    v1::Step& brief = latest.emplace_back();
    brief.set_index(step.index());
    if (step.has_job_index()) brief.set_job_index(step.job_index());
    brief.set_start_unix_ns(step.start_unix_ns());
    brief.set_wall_ns(step.wall_ns());
    brief.set_cpu_ns(step.cpu_ns());
    brief.set_run_queue_ns(step.run_queue_ns());
    brief.set_blocked_ns(step.blocked_ns());
    brief.set_status(step.status());
    brief.set_incomplete(step.incomplete());
    brief.set_began_before_attach(step.began_before_attach());
  }
  if (!batch.has_analysis()) return;
  findings_.Clear();
  for (const v1::Finding& finding : batch.analysis().findings() | std::views::take(kLiveFindings)) {
    v1::Finding& brief = *findings_.Add();
    brief.set_id(ValidUtf8(finding.id(), kLiveSentenceBytes));
    brief.set_text(ValidUtf8(finding.text(), kLiveSentenceBytes));
    brief.set_advice(ValidUtf8(finding.advice(), kLiveSentenceBytes));
  }
}

v1::LiveView LiveViewBuilder::View(int64_t now_ns, const std::string& series) {
  const int64_t from_ns = std::max(start_ns_, now_ns - kWindowNs);
  v1::LiveView view;
  view.set_window_ns(now_ns - from_ns);
  FunctionTally of_busy;
  FunctionTally of_idle;
  std::vector<v1::LiveView::Thread> live;
  for (auto& [tid, thread] : threads_) {
    std::deque<Sample>& samples = thread.samples;
    if (thread.has_ended && !samples.empty()) samples.back().ongoing = false;
    while (!samples.empty() && samples.front().end().time_ns < from_ns &&
           !(samples.size() == 1 && samples.front().ongoing)) {
      samples.pop_front();
    }
    v1::LiveView::Thread out;
    out.set_pid(thread.pid);
    out.set_tid(tid);
    out.set_name(ValidUtf8(thread.name, kLiveNameBytes));
    Tally(samples, from_ns, now_ns, out, of_busy, of_idle);
    if (!thread.has_ended) live.push_back(std::move(out));
  }
  std::erase_if(threads_, [](const auto& entry) {
    return entry.second.has_ended && entry.second.samples.empty();
  });
  of_busy.MoveBusiestTo(view);
  if (view.functions().empty()) of_idle.MoveBusiestTo(view);
  view.set_thread_count(live.size());
  std::ranges::stable_sort(live, std::greater(), &v1::LiveView::Thread::cpu_ns);
  for (v1::LiveView::Thread& thread : live | std::views::take(kLiveThreads))
    *view.add_threads() = std::move(thread);
  if (const auto steps = steps_.find(series); steps != steps_.end())
    view.mutable_steps()->Add(steps->second.begin(), steps->second.end());
  *view.mutable_findings() = findings_;
  return view;
}

}  // namespace stepscope
