#include "collector/python/loop_counters.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "collector/python/code_study.h"

namespace stepscope {
namespace {

constexpr size_t kMaxLoopsOfThread = 48;
constexpr size_t kMaxGuessesRead = 3;
constexpr size_t kMaxCounterNames = 1024;
constexpr double kFading = 0.98;
constexpr int64_t kFirstSearchPauseNs = 5 * kMillisecond;
constexpr int64_t kLongestSearchPauseNs = 5 * kSecond;
// A loop must be in about this many recent stacks before its variables are searched.
constexpr double kPresenceForGuessing = 3;
// Enough to tell an int that rises in each pass from one that rises in every second.
constexpr int64_t kTellingRise = 4;
constexpr int64_t kGuessesLastNs = 60 * kSecond;
constexpr int64_t kNsOfASearch = 40 * kMicrosecond;
constexpr int64_t kNsOfGuessing = kMillisecond;

// From 3.12 the interpreter runs these without a call.
bool IsRunInline(ObjectReader& reader, uint64_t iterator) {
  const std::string type = reader.TypeName(iterator);
  return reader.minor() >= 12 && (type == "range_iterator" || type == "list_iterator" ||
                                  type == "tuple_iterator" || type == "generator");
}

}  // namespace

void LoopCounters::Follow(const PythonProcess& process, int32_t tid, const PythonStack& stack,
                          std::span<const ManagedFrame> frames, int64_t time_ns) {
  Thread& thread = threads_[tid];
  for (Followed& loop : thread.loops) loop.presence *= kFading;
  bool has_changed = false;
  for (size_t depth = 0; depth < frames.size(); ++depth) {
    const ManagedFrame& frame = frames[depth];
    if (frame.code == nullptr || frame.code->is_runtimes) continue;
    const PythonCode* code = stack.frames[stack.frames.size() - 1 - depth].code;
    for (const CodeLoop& shape : frame.code->shape.loops()) {
      if (!shape.Contains(frame.position)) continue;
      const ManagedLoop place{frame.address, shape.head};
      auto loop = std::ranges::find_if(thread.loops, [&](const Followed& known) {
        return known.place == place && known.code.get() == code;
      });
      if (loop == thread.loops.end()) {
        if (thread.loops.size() < kMaxLoopsOfThread) thread.loops.emplace_back();
        loop = std::ranges::min_element(thread.loops, {}, &Followed::presence);
        has_changed |= !loop->counters.empty();
        *loop = {.code = code->shared_from_this(), .place = place};
      }
      ++loop->presence;
      const bool wants_search = loop->counters.empty() || loop->misreadings >= 2;
      if (!wants_search || time_ns < loop->search_ns || !Search(process, *loop, time_ns)) continue;
      loop->found_ns = MonotonicNow();
      has_changed = true;
    }
  }
  if (has_changed) Publish(process, tid, thread);
}

bool LoopCounters::Search(const PythonProcess& process, Followed& loop, int64_t time_ns) {
  const PythonCode::Study& study = loop.code->study();
  if (!study.bytecode || !search_ns_.Take(kNsOfASearch, time_ns)) return false;
  loop.pause_ns = std::clamp(loop.pause_ns * 3 / 2, kFirstSearchPauseNs, kLongestSearchPauseNs);
  loop.search_ns = time_ns + loop.pause_ns;
  const std::optional<Bytecode::Loop> shape = LoopAt(*study.bytecode, loop.place.head);
  if (!shape) return false;
  const RunningLoop running{&loop.code->head(), &*study.bytecode, *shape, loop.place.frame};
  ObjectReader reader(process.memory.get(), *process.interpreter);
  const auto is_in_loop = [&] {
    const std::optional<int32_t> unit = UnitOfFrame(reader, *running.code, running.frame);
    return unit && *unit >= shape->start && *unit <= shape->back_jump;
  };
  if (!is_in_loop()) return false;
  const std::optional<Variable> iterator = IteratorOf(reader, running);
  std::optional<Counter> counter =
      iterator ? CounterInIterator(reader, running, *iterator) : std::nullopt;
  if (!counter) {
    CachedMemory cached(process.memory.get());
    ObjectReader cached_reader(&cached, *process.interpreter);
    counter = CounterInCode(cached_reader, running);
  }
  const python_layout& layout = reader.layout();
  const uint64_t fetch_function =
      !iterator || IsRunInline(reader, iterator->object)
          ? 0
          : reader.memory().Word(reader.memory().Word(iterator->object + layout.object_type) +
                                 layout.type_next);
  if (!is_in_loop()) return false;
  loop.fetch_function = fetch_function;
  if (!counter) return Guess(process, running, iterator, loop, time_ns);
  counter->id = next_id_++;
  loop.pause_ns = 0;
  loop.counters = {*std::move(counter)};
  loop.misreadings = 0;
  return true;
}

bool LoopCounters::Guess(const PythonProcess& process, const RunningLoop& running,
                         const std::optional<Variable>& iterator, Followed& loop, int64_t time_ns) {
  if (loop.presence < kPresenceForGuessing) return false;
  CachedMemory cached(process.memory.get());
  ObjectReader owners(&cached, *process.interpreter);
  ObjectReader live(process.memory.get(), *process.interpreter);
  if (loop.guessed_ns == 0 || time_ns - loop.guessed_ns > kGuessesLastNs) {
    if (!search_ns_.Take(kNsOfGuessing, time_ns)) return false;
    loop.guessed_ns = time_ns;
    loop.guesses = GuessCounters(owners, live, running, iterator);
    return false;
  }
  // The likeliest was read first and is now read last, so that no delay here leaves it behind.
  std::vector<std::pair<const Counter*, int64_t>> changes;
  for (const auto& [guess, before] : loop.guesses | std::views::reverse) {
    const std::optional<IntReading> now = ReadInt(owners, live, running.frame, guess.variable);
    changes.emplace_back(&guess, now ? now->value - before : 0);
  }
  // Of those that have risen alike, the one with the likeliest name stands for all.
  std::vector<Counter> risen;
  std::vector<int64_t> rises;
  for (const auto& [guess, rise] : changes | std::views::reverse) {
    const auto is_alike = [rise](int64_t other) { return std::abs(other - rise) <= 1; };
    // As an epoch begins, a count of fetched items runs ahead of the count of steps.
    if (rise > 0 && rise < kTellingRise - 1 && risen.empty()) risen.push_back(*guess);
    if (rise < kTellingRise - 1 || std::ranges::any_of(rises, is_alike)) continue;
    risen.push_back(*guess);
    rises.push_back(rise);
  }
  if (rises.empty() || std::ranges::max(rises) < kTellingRise) return false;
  risen.resize(std::min(risen.size(), kMaxGuessesRead));
  if (names_.size() >= kMaxCounterNames) names_.clear();
  for (Counter& counter : risen) names_[counter.id = next_id_++] = counter.variable.name;
  loop.counters = std::move(risen);
  loop.guesses.clear();
  loop.guessed_ns = loop.misreadings = 0;
  return true;
}

void LoopCounters::Publish(const PythonProcess& process, int32_t tid, Thread& thread) {
  std::vector<Followed*> loops;
  for (Followed& loop : thread.loops) {
    if (!loop.counters.empty()) loops.push_back(&loop);
  }
  std::ranges::stable_sort(loops, std::greater(), &Followed::presence);
  thread.paths = {};
  for (Followed* loop : loops) {
    std::vector<counter_path> paths;
    for (const Counter& counter : loop->counters) {
      std::ranges::copy(counter.PathsFrom(loop->place.frame, process.interpreter->layout),
                        std::back_inserter(paths));
    }
    // One that does not fit is found again, once it is in more stacks.
    if (thread.paths.count + paths.size() > MAX_COUNTERS) {
      loop->counters.clear();
      loop->pause_ns = 4 * kFirstSearchPauseNs;
      continue;
    }
    for (const counter_path& path : paths) thread.paths.paths[thread.paths.count++] = path;
  }
  feed_->ReadCountersOf(tid, thread.paths);
}

void LoopCounters::Decode(const PythonProcess& process, const python_record& record,
                          PythonStack* stack) {
  const auto thread = threads_.find(record.header.tid);
  if (thread == threads_.end()) return;
  const bool is_hit = record.header.kind == RECORD_WATCH;
  const std::span readings(record.counters, std::min<size_t>(record.counter_count, MAX_COUNTERS));
  for (Followed& loop : thread->second.loops) {
    if (loop.counters.empty() && !is_hit) continue;
    const auto frame = std::ranges::find(stack->frames, loop.place.frame, &PythonFrame::address);
    if (frame == stack->frames.end() || frame->code != loop.code.get()) continue;
    const CodeLoop& shape = *std::ranges::find(loop.code->study().outline->shape.loops(),
                                               loop.place.head, &CodeLoop::head);
    const bool is_innermost = frame == stack->frames.begin();
    if (is_hit && is_innermost && record.pc == loop.fetch_function &&
        record.watched_address == record.pc && shape.IsFetchingAt(frame->unit)) {
      stack->arrival = {.head = shape.head};
    }
    const bool is_arriving = is_innermost && stack->arrival && stack->arrival->head == shape.head;
    if (!is_arriving && !shape.Contains(frame->unit)) continue;
    const Counter::Position position{
        .stack = stack,
        .frame = static_cast<size_t>(frame - stack->frames.begin()),
        .is_fetching = is_arriving || shape.IsFetchingAt(frame->unit),
        .is_arriving = is_arriving,
        .is_still =
            is_hit || (record.flags & (PYTHON_WAITING | PYTHON_GIL_WAIT)) == PYTHON_WAITING};
    for (const Counter& counter : loop.counters) {
      std::optional<PassCount> count = counter.Read(
          readings, position, process.interpreter->version.minor, process.interpreter->layout);
      // Tasks that share an iterator each have a run of their own.
      if (count) count->instance ^= loop.place.frame;
      if (count) stack->counts.emplace_back(loop.place, *count);
      // Stacks from before the counter was found have no reading of it.
      if (static_cast<int64_t>(record.header.time_ns) > loop.found_ns)
        loop.misreadings = count ? 0 : loop.misreadings + 1;
    }
  }
}

void LoopCounters::Forget(int32_t tid) {
  if (threads_.erase(tid) != 0) feed_->ReadCountersOf(tid, {});
}

const counter_paths* LoopCounters::PathsOf(int32_t tid) const {
  const auto thread = threads_.find(tid);
  return thread == threads_.end() ? nullptr : &thread->second.paths;
}

const LoopCounters::Followed* LoopCounters::Find(int32_t tid, uint64_t code_key,
                                                 uint64_t head) const {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return nullptr;
  const Followed* best = nullptr;
  for (const Followed& loop : thread->second.loops) {
    if (loop.place.head == head && loop.code->study().outline->key == code_key &&
        (best == nullptr || loop.presence > best->presence)) {
      best = &loop;
    }
  }
  return best;
}

std::string LoopCounters::NameOf(uint32_t counter) const {
  const auto found = names_.find(counter);
  return found == names_.end() ? "" : found->second;
}

}  // namespace stepscope
