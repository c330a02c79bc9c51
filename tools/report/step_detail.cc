#include "tools/report/step_detail.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/batch.h"
#include "render/reasons.h"
#include "render/step_names.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr int kShownFunctions = 40;

std::string FunctionsTable(const v1::Step& step) {
  Table table({">WALL", ">CPU", ">SELF WALL", ">SELF CPU", "FUNCTION", ""});
  int shown = 0;
  for (const v1::FunctionTime& function : step.functions()) {
    // A wait has a dozen kernel frames with the same time; those with time of their own say enough.
    if (function.kind() == v1::FUNCTION_KIND_KERNEL && function.self_wall_ns() == 0) continue;
    if (++shown > kShownFunctions && function.self_wall_ns() < step.wall_ns() / 50) continue;
    table.Add({FormatDuration(function.wall_ns()), FormatDuration(function.cpu_ns()),
               FormatDuration(function.self_wall_ns()), FormatDuration(function.self_cpu_ns()),
               Shorten(function.name(), 60),
               Place(function.file(), function.line(), function.module())});
  }
  return table.Render();
}

std::string OtherThreadsTable(const v1::Step& step) {
  Table table({">PID", ">TID", "NAME", ">CPU", ">BLOCKED", "MOSTLY IN"});
  for (const v1::OtherThread& thread : step.other_threads()) {
    table.Add({absl::StrCat(thread.pid()), absl::StrCat(thread.tid()), thread.name(),
               FormatDuration(thread.cpu_ns()), FormatDuration(thread.blocked_ns()),
               thread.functions().empty() ? "" : Shorten(thread.functions(0).name(), 60)});
  }
  return table.empty() ? ""
                       : absl::StrCat("\nOther threads meanwhile, from samples\n", table.Render());
}

std::string ReasonsAndMemory(const v1::Step& step) {
  std::vector<v1::ReasonTime> reasons(step.reasons().begin(), step.reasons().end());
  std::ranges::stable_sort(reasons, std::greater(), &v1::ReasonTime::wall_ns);
  const auto append = [](std::string* out, const v1::ReasonTime& time) {
    absl::StrAppend(out, NameOf(time.reason()), " ", FormatDuration(time.wall_ns()));
  };
  std::string text =
      reasons.empty() ? ""
                      : absl::StrCat("  By reason: ", absl::StrJoin(reasons, ", ", append), "\n");
  if (step.resident_bytes() > 0) {
    const int64_t growth = step.memory_growth_bytes();
    absl::StrAppend(
        &text, "  ", FormatBytes(step.resident_bytes()), " resident at its end; memory ",
        growth == 0 ? "stayed level"
                    : (growth > 0 ? "grew by " : "shrank by ") +
                          FormatBytes(growth > 0 ? growth : -static_cast<uint64_t>(growth)),
        "; ", Plural(step.page_faults(), "page fault"), ", ", FormatCount(step.major_page_faults()),
        " major\n");
  }
  return text;
}

std::string Labels(const v1::Step& step) {
  std::string text;
  if (!step.exception_message().empty()) {
    absl::StrAppend(&text, "  ", Printable(step.exception_type()), ": ",
                    Printable(step.exception_message()), "\n");
  }
  for (const v1::Attribute& attribute : step.attributes()) {
    const std::string value = attribute.has_integer()  ? absl::StrCat(attribute.integer())
                              : attribute.has_number() ? absl::StrCat(attribute.number())
                              : attribute.has_count()  ? FormatCount(attribute.count())
                              : attribute.has_flag()   ? (attribute.flag() ? "true" : "false")
                                                     : ValidUtf8(Printable(attribute.text()), 200);
    absl::StrAppend(&text, "  ", Printable(attribute.name()), " = ", value, "\n");
  }
  return text;
}

std::string PartsOfTotals(const v1::Step& step) {
  std::string text;
  if (step.gc_ns() > 0) {
    absl::StrAppend(&text, "  Of the CPU time, ", FormatDuration(step.gc_ns()),
                    " is garbage collection\n");
  }
  if (step.gil_wait_ns() > 0) {
    absl::StrAppend(&text, "  Of the blocked time, ", FormatDuration(step.gil_wait_ns()),
                    " is waiting for the GIL\n");
  }
  for (const v1::GilHolder& holder : step.gil_holders()) {
    absl::StrAppend(&text, "    ", FormatDuration(holder.wait_ns()), " while thread ", holder.tid(),
                    holder.name().empty() ? "" : absl::StrCat(" (", Printable(holder.name()), ")"),
                    " had it\n");
  }
  return text;
}

}  // namespace

std::string StatusText(const v1::Step& step) {
  std::string text = step.status() == v1::STATUS_OK ? "ok" : "unfinished";
  if (step.status() == v1::STATUS_FAILED)
    text = absl::StrCat("failed: ", Shorten(step.failure(), 60));
  if (step.began_before_attach()) {
    text += ", began before the attach";
  } else if (step.boundary() == v1::BOUNDARY_SAMPLED) {
    absl::StrAppend(&text, ", length from samples",
                    step.boundary_error_ns() == 0
                        ? ""
                        : " (±" + FormatDuration(step.boundary_error_ns()) + ")");
  }
  if (step.incomplete()) text += ", data lost";
  return text;
}

std::string StepDetail(const v1::Step& step, const v1::Run& run, const std::string& explanation) {
  std::string text =
      absl::StrCat(Printable(step.name()), " step ", step.index(), ": ", StatusText(step), "\n");
  if (step.has_job_index())
    absl::StrAppend(&text, "  The job's step ", StepNames().Of(NumberOf(step)), "\n");
  absl::StrAppend(&text, "  Began ", DateAndTime(step.start_unix_ns(), run), ", ",
                  FormatDuration(step.start_unix_ns() - run.start_unix_ns()),
                  " into the run, on thread ", step.tid(), " of process ", step.pid(), "\n");
  if (!step.command().empty()) absl::StrAppend(&text, "  ", Printable(step.command()), "\n");
  text += Labels(step);
  if (step.has_parent()) {
    absl::StrAppend(&text, "  Inside ", Printable(step.parent().name()), " step ",
                    step.parent().index(), "\n");
  }
  absl::StrAppend(&text, "  ", FormatDuration(step.wall_ns()), " = ", FormatDuration(step.cpu_ns()),
                  " CPU + ", FormatDuration(step.run_queue_ns()), " run queue + ",
                  FormatDuration(step.blocked_ns()), " blocked\n", PartsOfTotals(step),
                  ReasonsAndMemory(step));
  if (!explanation.empty()) absl::StrAppend(&text, "\n", Wrapped("  ", explanation));
  absl::StrAppend(&text, "\nFunctions, from ", Plural(step.sample_count(), "sample"), "\n",
                  FunctionsTable(step), OtherThreadsTable(step));
  return text;
}

}  // namespace stepscope
