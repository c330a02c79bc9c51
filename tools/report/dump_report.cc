#include "tools/report/dump_report.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/text.h"
#include "render/phrases.h"
#include "render/reasons.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr int kListedThreadsOfAGroup = 8;
constexpr int kListedTasksOfAGroup = 3;
constexpr size_t kDumpedNameWidth = 70;

std::string ProcessLine(const v1::Dump::Process& process, bool is_root) {
  std::string text = absl::StrCat(
      "Process ", process.pid(), is_root ? "" : absl::StrCat(", child of ", process.parent_pid()),
      process.runtime().empty() ? "" : ", ", process.runtime(), ": ",
      ValidUtf8(Printable(absl::StrJoin(process.command(), " ")), 100), "\n");
  if (process.state() == v1::Dump::Process::STATE_ZOMBIE)
    text += "  It has ended, and its parent has not waited for it (a zombie).\n";
  if (process.state() == v1::Dump::Process::STATE_FORBIDDEN)
    text += "  You may not read its memory.\n";
  if (process.gil_holder_tid() != 0)
    absl::StrAppend(&text, "  Thread ", process.gil_holder_tid(), " holds the GIL.\n");
  return text;
}

std::string WhatItDoes(const v1::Dump::Thread& thread) {
  if (thread.state() == v1::THREAD_STATE_STOPPED) return "stopped by a signal or a debugger";
  std::string text(thread.reason() == v1::REASON_CPU ? "running" : VerbOf(thread.reason()));
  if (thread.reason() == v1::REASON_GIL) return text;
  if (!thread.target().empty()) absl::StrAppend(&text, " (", Printable(thread.target()), ")");
  const std::vector<int64_t> holders(thread.holders().begin(), thread.holders().end());
  if (holders.empty()) return text;
  if (thread.reason() == v1::REASON_LOCK)
    return absl::StrCat(text, " that thread ", holders[0], " holds");
  const std::string who = Numbered("process", "processes", holders);
  if (thread.reason() == v1::REASON_CHILD) return "waiting for child " + who;
  return absl::StrCat(text, " for ", who, thread.writing() ? " to read" : " to write");
}

std::string ThreadLine(const v1::Dump::Thread& thread, bool names_process) {
  return absl::StrCat(
      "Thread ", thread.tid(), " \"",
      Shorten(thread.python_name().empty() ? thread.name() : thread.python_name(), 60), "\"",
      names_process ? absl::StrCat(" of process ", thread.pid()) : "", ": ", WhatItDoes(thread),
      thread.holds_gil() ? ", and holds the GIL" : "", "\n");
}

// The native frames that start an interpreter are the same in every stack, and are left out.
std::string StackLines(const google::protobuf::RepeatedPtrField<v1::Dump::Frame>& stack) {
  int end = stack.size();
  while (end > 0 && stack[end - 1].kind() != v1::FUNCTION_KIND_PYTHON) --end;
  if (end == 0) end = stack.size();
  if (end < stack.size() && stack[end].kind() == v1::FUNCTION_KIND_MARKER) ++end;
  std::vector<std::pair<std::string, int>> lines;
  for (const v1::Dump::Frame& frame : stack | std::views::take(end)) {
    // Offsets would fill the screen and tell nothing. The JSON has them.
    const std::string module(BaseName(frame.module()));
    const bool is_nameless = absl::StartsWith(frame.function(), module + "+0x");
    const std::string place = Place(frame.file(), frame.line(), frame.module());
    const std::string line = is_nameless
                                 ? absl::StrCat("    [no name] (", Printable(module), ")")
                                 : absl::StrCat("    ", Shorten(frame.function(), kDumpedNameWidth),
                                                place.empty() ? "" : " (" + place + ")");
    if (lines.empty() || lines.back().first != line) lines.emplace_back(line, 0);
    ++lines.back().second;
  }
  std::string text =
      stack.empty() ? "    [no stack: it kept running, and perf gave no sample of it]\n" : "";
  for (const auto& [line, count] : lines)
    absl::StrAppend(&text, line, count == 1 ? "" : absl::StrCat(", ", count, " times"), "\n");
  return text;
}

std::string ThreadGroupText(const v1::Dump::ThreadGroup& group, bool names_process) {
  std::string text = "\n";
  int listed = 0;
  for (const v1::Dump::Thread& thread : group.threads()) {
    if (listed >= kListedThreadsOfAGroup && !thread.holds_gil()) continue;
    text += ThreadLine(thread, names_process);
    ++listed;
  }
  if (listed < group.threads_size())
    absl::StrAppend(&text, "and ", Plural(group.threads_size() - listed, "more thread"),
                    " with the same stack; --json lists them\n");
  return text + StackLines(group.stack());
}

std::string TaskGroupText(const v1::Dump::TaskGroup& group, bool names_process) {
  std::vector<std::string> names;
  for (const std::string& name : group.names() | std::views::take(kListedTasksOfAGroup))
    names.push_back("\"" + Shorten(name, 60) + "\"");
  if (names.size() < group.task_count())
    names.push_back(FormatCount(group.task_count() - names.size()) + " more");
  return absl::StrCat(
      group.task_count() == 1 ? "\nTask " : "\nTasks ", Listed(names),
      names_process ? absl::StrCat(" of process ", group.pid()) : "",
      group.ready() ? ": ready to run" : ": suspended",
      group.awaited_by().empty()
          ? ""
          : absl::StrCat(group.task_count() == 1 ? "; it" : "; the first", " is awaited by \"",
                         Shorten(group.awaited_by(), 60), "\""),
      "\n", StackLines(group.stack()));
}

}  // namespace

std::string DumpReport(const v1::Dump& dump) {
  std::string text;
  for (const v1::Dump::Process& process : dump.processes())
    text += ProcessLine(process, text.empty());
  const bool names_process = dump.processes_size() > 1;
  for (const v1::Dump::ThreadGroup& group : dump.thread_groups())
    text += ThreadGroupText(group, names_process);
  for (const v1::Dump::TaskGroup& group : dump.task_groups())
    text += TaskGroupText(group, names_process);
  for (const v1::Notice& notice : dump.notices()) text += "\n" + Wrapped("Note: ", notice.text());
  if (dump.truncated())
    text += "\nThe tree is too large to dump whole. Give the PID of one of its children.\n";
  return text;
}

}  // namespace stepscope
