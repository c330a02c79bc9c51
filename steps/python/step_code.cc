#include "steps/python/step_code.h"

#include <algorithm>
#include <tuple>

#include "base/code_origin.h"
#include "collector/python/landmarks.h"

namespace stepscope {
namespace {

Watchpoint OnField(const CodeHead& head, int16_t offset) {
  return {head.address + offset, 1, /*reads=*/true};
}

// Adds all of `wanted` or none.
bool Fit(std::initializer_list<std::optional<Watchpoint>> wanted, size_t registers,
         std::vector<Watchpoint>* taken) {
  const size_t before = taken->size();
  for (const std::optional<Watchpoint>& watchpoint : wanted) {
    if (watchpoint && std::ranges::count(*taken, *watchpoint) == 0) taken->push_back(*watchpoint);
  }
  if (taken->size() <= registers) return true;
  taken->resize(before);
  return false;
}

}  // namespace

StepCode::StepCode(PythonCodePtr code, const Interpreter& interpreter, Bytecode bytecode,
                   uint32_t series, bool is_loop, int32_t site)
    : code(std::move(code)),
      bytecode(std::move(bytecode)),
      minor(interpreter.version.minor),
      series(series),
      is_loop(is_loop),
      site(minor >= 11 && site == 0 ? kEntry : site),
      // Its threads run copies of the bytecode, and do not count references to code.
      watchable(!interpreter.version.free_threaded) {
  const CodeHead& head = this->code->head();
  const python_layout& layout = interpreter.layout;
  arrival = this->site == kEntry ? WatchpointOnEntry(head, interpreter)
                                 : WatchpointOnInstruction(head, site);
  const bool starts_late = is_coroutine() && minor >= 11;
  first_unit = starts_late ? this->bytecode.FirstResume() : unstarted_unit() + 1;
  if (starts_late && this->site == kEntry) arrival = WatchpointOnInstruction(head, first_unit);
  for (const Bytecode::Loop& loop : this->bytecode.Loops()) {
    if (loop.start <= site && site <= loop.back_jump &&
        std::cmp_greater_equal(loop.head, loop_head.value_or(0)))
      loop_head = loop.head;
  }
  if (is_loop) return;
  const std::vector<int32_t> returns = this->bytecode.Returns();
  if (minor <= 11) raise = OnField(head, minor == 11 ? layout.code_handlers : layout.code_lines);
  if ((minor <= 11 || is_coroutine()) && returns.size() <= 1) {
    exit_kind = Exit::kReturn;
    if (!returns.empty()) exit = WatchpointOnInstruction(head, return_unit = returns[0]);
    return;
  }
  exit = {head.address, sizeof(uint32_t), /*reads=*/false};
  // The count of an immortal object, such as a frozen module's code, is never written.
  watchable &= minor <= 11 || static_cast<int32_t>(head.references) >= 0;
}

bool StepCode::ArrivesFrom(int32_t unit) const {
  if (site == kEntry) return IsUnstartedAt(unit);
  // From 3.11 a frame notes an instruction after it has fetched it.
  return minor < 11 || (unit != site && bytecode.MayFollow(unit, site));
}

// A freed block begins with the allocator's pointer. Unreadable memory sets nothing off.
bool StepCode::IsFreed(ObjectReader& reader) const {
  const CodeHead& known = code->head();
  const std::optional<CodeHead> head = reader.Code(known.address);
  return head && (head->fingerprint != known.fingerprint || head->references == 0 ||
                  (head->references > UINT32_MAX && head->references != known.references));
}

void AddNewFrame(const python_record& hit, const StepCode& code, PythonStack& stack) {
  stack.frames.insert(stack.frames.begin(),
                      {code.code.get(), hit.new_frame, code.unstarted_unit()});
}

bool IsLikelyMeant(const StepCode& code, std::span<const StepCodePtr> all) {
  const auto rank = [](const StepCode& one) {
    return one.first_run_ns != INT64_MAX ? 0 : one.code->origin() == CodeOrigin::kJob ? 1 : 2;
  };
  return std::ranges::none_of(all, [&](const StepCodePtr& other) {
    return other->series == code.series && rank(*other) < rank(code);
  });
}

WatchPlan PlanWatchpoints(std::span<const StepCodePtr> codes, size_t registers) {
  enum Claim : uint8_t { kFirstOfName, kSeenRunning, kException, kOnlyFound };
  struct Request {
    Claim claim;
    size_t rank;
    StepCode* code;
  };
  std::vector<StepCode*> order;
  for (const StepCodePtr& code : codes) {
    if (code->watchable) order.push_back(code.get());
  }
  // Of those that have not been seen to run, the job's own are likelier to be meant.
  std::ranges::stable_sort(order, {}, [](const StepCode* code) {
    return std::pair(code->first_run_ns,
                     code->code->file().find("/lib/python3") != std::string::npos);
  });
  std::vector<Request> requests;
  absl::flat_hash_map<uint32_t, size_t> ranks;
  for (StepCode* code : order) {
    const size_t rank = ranks[code->series]++;
    const bool seen = code->first_run_ns != INT64_MAX;
    requests.push_back({rank == 0 ? kFirstOfName : seen ? kSeenRunning : kOnlyFound, rank, code});
    if (code->raise) requests.push_back({kException, rank, code});
  }
  std::ranges::stable_sort(requests, {}, [](const Request& request) {
    return std::tuple(request.claim, request.rank, request.code->series);
  });

  WatchPlan plan;
  for (const auto& [claim, rank, code] : requests) {
    if (claim == kException) {
      if (std::ranges::count(plan.watched, code) > 0)
        Fit({code->raise}, registers, &plan.watchpoints);
    } else if (Fit({code->arrival, code->exit}, registers, &plan.watchpoints)) {
      plan.watched.push_back(code);
    }
  }
  return plan;
}

}  // namespace stepscope
