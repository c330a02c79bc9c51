#include "render/notices.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace stepscope {
namespace {

using Code = Notice::Code;

// A notice has two such fields and a text that repeats them, and a batch allows it 8 KiB.
constexpr size_t kMaxFieldBytes = 1536;

static_assert(static_cast<int>(Code::kWaitRateChanged) == v1::Notice::Code_MAX);

// Two significant digits, as in "0.5%" and "18%".
std::string Percentage(double share) {
  return share < 0.1 ? absl::StrFormat("%.2g%%", 100 * share)
                     : absl::StrFormat("%.0f%%", 100 * share);
}

// An option stands for itself, and any other subject is a loop's name.
std::string StepsOf(const v1::Notice& notice) {
  return absl::StrCat(notice.subject().starts_with("--") ? "" : "The loop at ", notice.subject());
}

std::string SampledBecause(const v1::Notice& notice, absl::string_view reason) {
  return absl::StrCat(StepsOf(notice), " has sampled boundaries: ", reason,
                      ". Such steps show no failure, and short ones may be missed.");
}

std::string BudgetChange(const v1::Notice& notice, absl::string_view what) {
  return absl::StrFormat(
      "After %s, %s: the run cost %.2f%% of a core for each busy one, and may cost %g%%.",
      FormatDuration(notice.duration_ns()), what, 100 * notice.share(),
      100 * notice.allowed_share());
}

std::string NoDebugInfo(const v1::Notice& notice, absl::string_view reason) {
  return absl::StrCat(notice.subject(), " has ", FormatBytes(notice.count()),
                      " of debug information, ", reason,
                      ", so its frames have no lines or inlining.");
}

std::string TextOf(Code code, const v1::Notice& notice) {
  const std::string& subject = notice.subject();
  const std::string& detail = notice.detail();
  switch (code) {
    case Code::kUnspecified:
      return detail;
    case Code::kNoLoop:
    case Code::kLoopTooFast:
    case Code::kLoopNotCountable:
    case Code::kLoopsInGeneratedCode:
      return absl::StrCat("Steps are windows of time: ", WhyWindows(notice).value_or(""), ".");
    case Code::kLoopHasNoLandmark:
      return absl::StrCat(
          StepsOf(notice),
          " has sampled boundaries: its passes are counted, but no breakpoint could time them. "
          "For more precision, raise --hz, or run stepscope doctor to see what is missing.");
    case Code::kProbeTooBusy:
      return absl::StrCat(StepsOf(notice), " became too fast for its probe, which was removed.");
    case Code::kWatchpointsTooCostly:
      return absl::StrCat(
          "Watchpoints were given up, since they slowed the job by more than ",
          Percentage(notice.allowed_share()),
          ". Each hit costs time, and on some CPUs they also slow memory copies. Boundaries are "
          "then sampled, and show no failure. --max-overhead raises the limit.");
    case Code::kWatchpointCost:
      return absl::StrCat("Watchpoints slowed the job by about ", Percentage(notice.share()),
                          ". To avoid that, lower --max-overhead, or use named steps.");
    case Code::kRegistersFull:
      return SampledBecause(
          notice,
          "a thread's four debug registers hold no more. A step takes two and a "
          "loop one; name fewer with --step or --loop, or name them more exactly");
    case Code::kRegistersHeld:
      return SampledBecause(notice, absl::StrCat("another run or a debugger holds ", notice.count(),
                                                 " of the four debug registers; see stepscope "
                                                 "list. A step takes two and a loop one"));
    case Code::kCodeNotWatchable:
      return SampledBecause(notice, "free-threaded builds and frozen modules cannot be watched");
    case Code::kNoWatchpoints:
      return SampledBecause(notice,
                            absl::StrCat("hardware watchpoints cannot be set (", detail, ")"));
    case Code::kFailuresUnseen:
      return absl::StrCat(StepsOf(notice),
                          " does not show which of its steps fail: no debug register is left for "
                          "exceptions. Name fewer steps.");
    case Code::kNoProbes:
      return SampledBecause(notice, detail);
    case Code::kSomeCallsUnprobed:
      return absl::StrCat(subject, " may lack steps: ", detail, ".");
    case Code::kSharedCode:
      return absl::StrCat(subject, " also counts calls of ", detail, ": the two share their code.");
    case Code::kItemsTooFast:
      return absl::StrCat("Items passed ", subject,
                          " over 5,000 times a second, so counting them was stopped.");
    case Code::kItemsOfRemadeCode:
      return absl::StrCat("Items cannot be counted at ", subject,
                          ", since the job makes that function anew for its tasks. To have them "
                          "counted, import it from a module.");
    case Code::kStepsTimedInTurns:
      return absl::StrCat(
          "Timing every step would have slowed the job, so the steps are a sample: all that began "
          "in ",
          std::lround(100 * notice.share()),
          "% of the time. Stacks were sampled throughout. To time more, raise --max-overhead.");
    case Code::kTaskSwitchesUnseen:
      return absl::StrCat("Switches between tasks cannot be seen, since ", detail,
                          ". Their steps may be missing, and their awaits have no stacks.");
    case Code::kGpuUnreadable:
      return absl::StrCat("The job uses a GPU, but readings of it are missing: ", detail,
                          ". Check that nvidia-smi works where stepscope runs.");
    case Code::kItemsTooCostly:
      return absl::StrCat(
          "Items passed ", subject,
          " in a process that a watchpoint slows too much, so counting them was stopped.");
    case Code::kMalformedMark:
      return "A mark of a named step was malformed, and is left out.";
    case Code::kTooManyOpenSteps:
      return "Over 2,048 named steps were open at once, and further ones are left out.";
    case Code::kTooManyAttributes:
      return "A named step had over 32 attributes or 16 KiB of text, and the rest is left out.";
    case Code::kTooManyStepNames:
      return absl::StrCat("A run has at most 32 kinds of step, so further names share \"", subject,
                          "\". Put what varies into attributes, not the name.");
    case Code::kTooManyMarks:
      return "The job sent over 100,000 marks of named steps in a second, so it was told to stop. "
             "Name larger steps.";
    case Code::kPythonUnreadable:
      return absl::StrCat("Process ", notice.pid(), " runs ", subject,
                          ", whose frames cannot be read: ", detail,
                          ". Its stacks are native only.");
    case Code::kDebugInfoTooLarge:
      return NoDebugInfo(notice, "which is too much");
    case Code::kDebugInfoOverBudget:
      return NoDebugInfo(notice, "beyond the run's memory budget");
    case Code::kModuleUnreadable:
      return absl::StrCat(
          subject,
          " has no names or callers: it is a 32-bit program, is not ELF, or could not be opened.");
    case Code::kModuleOverwritten:
      return absl::StrCat(subject, " was overwritten while in use, so some frames have no names.");
    case Code::kKernelNamesHidden:
      return "Kernel frames have no names: /proc/kallsyms hides its addresses "
             "(kernel.kptr_restrict).";
    case Code::kProcessForbidden:
      return absl::StrCat(
          "Process ", notice.pid(),
          " is left out, as is any other that you could not trace, such as a setuid program.");
    case Code::kNoBpf:
      return absl::StrCat(
          "Recording without BPF (", detail,
          "): most step boundaries are sampled, named steps are not seen, the delay after a "
          "wake-up "
          "counts as blocked, and short waits may lack their stack and Python stacks their "
          "innermost calls. stepscope doctor says how to get all of it.");
    case Code::kNoKernelFrames:
      return "With your rights, kernel frames are missing too.";
    case Code::kNoProcessMemory:
      return "You may not ptrace the process, so waits have no stacks and Python no frames.";
    case Code::kOutputFileLost:
      return "The file of -o did not outlive the daemon's restart. The daemon keeps the rest of "
             "the run; see stepscope fetch.";
    case Code::kRateCapped:
      return absl::StrCat("Sampling at ", notice.count(), " Hz and not ", subject,
                          ", which is the daemon's cap (", detail, ").");
    case Code::kRateLowered:
      return BudgetChange(notice, absl::StrCat("the rate was lowered to ", notice.count(), " Hz"));
    case Code::kRateRaised:
      return BudgetChange(notice, absl::StrCat("the rate was raised to ", notice.count(), " Hz"));
    case Code::kWaitRateChanged:
      return BudgetChange(
          notice, absl::StrCat("the rate for each thread's waits became ", notice.count(), " Hz"));
    case Code::kProbesOverBudget:
      return BudgetChange(notice, absl::StrCat(subject, " fell back to sampled boundaries"));
  }
  return detail;
}

}  // namespace

v1::Notice Render(const Notice& notice) {
  v1::Notice out;
  out.set_code(static_cast<v1::Notice::Code>(notice.code));
  out.set_pid(notice.pid);
  out.set_subject(ValidUtf8(notice.subject, kMaxFieldBytes));
  out.set_detail(ValidUtf8(notice.detail, kMaxFieldBytes));
  out.set_count(notice.count);
  out.set_duration_ns(notice.duration_ns);
  out.set_share(notice.share);
  out.set_allowed_share(notice.allowed_share);
  out.set_text(TextOf(notice.code, out));
  return out;
}

std::optional<std::string> WhyWindows(const v1::Notice& notice) {
  switch (notice.code()) {
    case v1::Notice::CODE_NO_LOOP:
      return "no loop was seen to come round often enough";
    case v1::Notice::CODE_LOOP_TOO_FAST:
      return absl::StrCat("the loop at ", notice.subject(), " is too fast, at about ",
                          FormatDuration(notice.duration_ns()), " a pass");
    case v1::Notice::CODE_LOOP_NOT_COUNTABLE:
      return absl::StrCat("the passes of the loop at ", notice.subject(),
                          " could not be counted: it has no counter, and no probe could be set");
    case v1::Notice::CODE_LOOPS_IN_GENERATED_CODE:
      return "the job runs in JIT-compiled code, whose loops cannot be read";
    default:
      return std::nullopt;
  }
}

}  // namespace stepscope
