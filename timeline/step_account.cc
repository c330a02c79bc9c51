#include "timeline/step_account.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace stepscope {
namespace {

constexpr size_t kMaxTrackedOthers = 1024;
constexpr size_t kMaxTrackedLeaves = 256;
constexpr size_t kShownOthers = 8;
constexpr size_t kShownLeaves = 5;

const StackPtr& NotSampled() {
  static const auto* const stack = new StackPtr(MarkerStack("[not sampled]"));
  return *stack;
}

const StackPtr& OtherFunctions() {
  static const auto* const stack = new StackPtr(MarkerStack("[other functions]"));
  return *stack;
}

// Hands out `amount` in proportion to weights that sum to `total_weight`, with nothing left over.
class Divider {
 public:
  Divider(int64_t amount, int64_t total_weight) : amount_(amount), weight_(total_weight) {}

  int64_t Take(int64_t weight) {
    const int64_t share = Share(amount_, weight, weight_);
    amount_ -= share;
    weight_ -= weight;
    return share;
  }
  int64_t left() const { return amount_; }

 private:
  int64_t amount_;
  int64_t weight_;
};

bool Costlier(const FunctionTime& a, const FunctionTime& b) {
  return std::tie(b.wall_ns, a.function->name, a.function->module, a.function->file) <
         std::tie(a.wall_ns, b.function->name, b.function->module, b.function->file);
}

class FunctionTotals {
 public:
  // Charges the leaf of `stack`, and each function in it or in `callers` once.
  void Charge(const Stack* callers, const Stack& stack, const TimeSplit& time) {
    if (time.wall_ns() == 0) return;
    ++charge_;
    if (callers != nullptr) {
      for (const FramePtr& frame : callers->frames) AddTotal(frame->function, time);
    }
    FunctionTime* leaf = nullptr;
    for (const FramePtr& frame : stack.frames) leaf = &AddTotal(frame->function, time);
    if (leaf == nullptr) return;
    leaf->self_wall_ns += time.wall_ns();
    leaf->self_cpu_ns += time.cpu_ns;
  }

  std::vector<FunctionTime> Take(size_t limit) && {
    // Functions were added from the root, so a caller stays ahead of a callee with the same time.
    std::ranges::stable_sort(times_, std::greater(), &FunctionTime::wall_ns);
    if (times_.size() <= limit) return std::move(times_);
    FunctionTime rest{OtherFunctions()->frames[0]->function};
    std::vector<FunctionTime> kept;
    for (FunctionTime& time : times_) {
      if (kept.size() + 1 < limit && time.function != rest.function) {
        kept.push_back(std::move(time));
        continue;
      }
      rest.wall_ns = rest.self_wall_ns += time.self_wall_ns;
      rest.cpu_ns = rest.self_cpu_ns += time.self_cpu_ns;
    }
    kept.insert(
        std::ranges::upper_bound(kept, rest.wall_ns, std::greater(), &FunctionTime::wall_ns), rest);
    return kept;
  }

 private:
  struct Slot {
    size_t index;
    uint64_t last_charge;
  };

  FunctionTime& AddTotal(const FunctionPtr& function, const TimeSplit& time) {
    const auto [entry, added] = slots_.try_emplace(function->key, Slot{times_.size(), 0});
    if (added) times_.push_back({function});
    FunctionTime& totals = times_[entry->second.index];
    if (std::exchange(entry->second.last_charge, charge_) != charge_) {
      totals.wall_ns += time.wall_ns();
      totals.cpu_ns += time.cpu_ns;
    }
    return totals;
  }

  std::vector<FunctionTime> times_;
  absl::flat_hash_map<uint64_t, Slot> slots_;
  uint64_t charge_ = 0;
};

void ChargeActivity(const Activity& activity, const TimeSplit& time, Step* step) {
  if (activity.collecting_garbage) step->gc_ns += time.cpu_ns;
  if (!activity.waiting_for_gil) return;
  step->gil_wait_ns += time.blocked_ns;
  if (activity.gil_holder.tid == 0 || time.blocked_ns == 0) return;
  const auto known = std::ranges::find(step->gil_holders, activity.gil_holder, &GilHolder::thread);
  (known == step->gil_holders.end() ? step->gil_holders.emplace_back(activity.gil_holder) : *known)
      .wait_ns += time.blocked_ns;
}

}  // namespace

void StepAccount::AddOwn(const Sample& sample) {
  // Its stack may be from an earlier step.
  if (sample.stack_borrowed && sample.state == ThreadState::kPreempted) {
    preempted_ns_[sample.queue_reason()] += sample.weight.run_queue_ns;
    return;
  }
  ++sample_count_;
  const Activity& activity = sample.activity;
  const Reason reason = sample.reason();
  const Reason queue_reason = sample.queue_reason();
  std::tuple key(sample.stack.get(), reason, queue_reason, activity.collecting_garbage,
                 activity.gil_holder.tid);
  const bool fits = entries_.size() < kMaxStacks || entry_of_stack_.contains(key);
  const StackPtr& stack = fits ? sample.stack : OtherFunctions();
  std::get<const Stack*>(key) = stack.get();
  const auto [slot, added] = entry_of_stack_.try_emplace(key, entries_.size());
  if (added) entries_.push_back({stack, activity, reason, queue_reason});
  Entry& entry = entries_[slot->second];
  (sample.exact() ? entry.exact : entry.sampled) += sample.weight;
}

void StepAccount::AddOther(const Sample& sample, const std::string& thread_name,
                           int64_t step_start_ns) {
  const int64_t cpu_ns = sample.weight.cpu_ns;
  const int64_t blocked_ns = std::clamp<int64_t>(
      sample.at.time_ns + sample.wait.blocked_ns - step_start_ns, 0, sample.weight.blocked_ns);
  if (cpu_ns + blocked_ns == 0) return;
  other_cpu_ns_ += cpu_ns;
  if (others_.size() >= kMaxTrackedOthers && !others_.contains(sample.thread.tid)) return;
  Other& other = others_[sample.thread.tid];
  other.totals.thread = sample.thread;
  other.totals.name = thread_name;
  other.totals.cpu_ns += cpu_ns;
  other.totals.blocked_ns += blocked_ns;
  const FunctionPtr& function = sample.stack->UserLeaf();
  if (other.leaves.size() >= kMaxTrackedLeaves && !other.leaves.contains(function->key)) return;
  FunctionTime& leaf =
      other.leaves.try_emplace(function->key, FunctionTime{function}).first->second;
  leaf.cpu_ns = leaf.self_cpu_ns += cpu_ns;
  leaf.wall_ns = leaf.self_wall_ns += cpu_ns + blocked_ns;
}

void StepAccount::Settle(const Stack* scope, Step* step) const {
  TimeSplit exact;
  TimeSplit sampled;
  for (const Entry& entry : entries_) {
    exact += entry.exact;
    sampled += entry.sampled;
  }
  const TimeSplit& total = step->time;
  // Exact waits outgrow the total only where a sampled boundary cuts one.
  Divider exact_blocked(std::min(total.blocked_ns, exact.blocked_ns), exact.blocked_ns);
  Divider exact_queued(std::min(total.run_queue_ns, exact.run_queue_ns), exact.run_queue_ns);
  Divider cpu(total.cpu_ns, sampled.cpu_ns);
  Divider blocked(total.blocked_ns - exact_blocked.left(), sampled.blocked_ns);
  const auto queue_weight =
      sampled.run_queue_ns > 0 ? &TimeSplit::run_queue_ns : &TimeSplit::cpu_ns;
  const int64_t unplaced_ns = total.run_queue_ns - exact_queued.left();
  int64_t preempted_ns = 0;
  for (const auto& [reason, ns] : preempted_ns_) preempted_ns += ns;
  Divider preempted(std::min(unplaced_ns, preempted_ns), sampled.cpu_ns);
  Divider preempted_for(preempted.left(), preempted_ns);
  Divider queued(unplaced_ns - preempted.left(), sampled.*queue_weight);

  FunctionTotals functions;
  const auto charge = [step](Reason reason, int64_t ns) {
    step->reasons[static_cast<size_t>(reason)] += ns;
  };
  for (const Entry& entry : entries_) {
    TimeSplit time{.cpu_ns = cpu.Take(entry.sampled.cpu_ns),
                   .run_queue_ns = exact_queued.Take(entry.exact.run_queue_ns) +
                                   queued.Take(entry.sampled.*queue_weight),
                   .blocked_ns = exact_blocked.Take(entry.exact.blocked_ns) +
                                 blocked.Take(entry.sampled.blocked_ns)};
    ChargeActivity(entry.activity, time, step);
    charge(entry.reason, time.cpu_ns + time.blocked_ns);
    charge(entry.queue_reason, time.run_queue_ns);
    time.run_queue_ns += preempted.Take(entry.sampled.cpu_ns);
    functions.Charge(scope, *entry.stack, time);
  }
  for (const auto& [reason, ns] : preempted_ns_) charge(reason, preempted_for.Take(ns));
  charge(Reason::kCpu, cpu.left());
  charge(Reason::kRunQueue, queued.left());
  charge(Reason::kOtherWait, blocked.left());
  std::ranges::stable_sort(step->gil_holders, std::greater(), &GilHolder::wait_ns);
  step->gil_holders.resize(std::min(step->gil_holders.size(), kShownOthers));
  functions.Charge(scope, *NotSampled(),
                   {cpu.left(), preempted.left() + queued.left(), blocked.left()});
  step->functions = std::move(functions).Take(kMaxFunctions);
  step->sample_count = sample_count_;
  step->other_threads = BusiestOthers();
  step->other_cpu_ns = other_cpu_ns_;
}

std::vector<OtherThread> StepAccount::BusiestOthers() const {
  std::vector<const Other*> order;
  order.reserve(others_.size());
  for (const auto& [tid, other] : others_) order.push_back(&other);
  std::ranges::sort(order, {}, [](const Other* other) {
    return std::tuple(-other->totals.cpu_ns, -other->totals.blocked_ns, other->totals.thread.tid);
  });
  order.resize(std::min(order.size(), kShownOthers));
  std::vector<OtherThread> busiest;
  for (const Other* other : order) {
    std::vector<FunctionTime>& functions = busiest.emplace_back(other->totals).functions;
    for (const auto& [key, leaf] : other->leaves) functions.push_back(leaf);
    std::ranges::sort(functions, Costlier);
    functions.resize(std::min(functions.size(), kShownLeaves));
  }
  return busiest;
}

}  // namespace stepscope
