#include "tools/cli/command_main.h"

#include <cstdio>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/command.h"
#include "base/text.h"
#include "base/version.h"
#include "tools/cli/commands.h"
#include "tools/cli/dump_command.h"

namespace stepscope {
namespace {

struct Command {
  const char* name;
  const char* operands;
  const char* purpose;
  int (*main)(std::span<const std::string>);
};

constexpr Command kCommands[] = {
    {"run", "-- COMMAND...", "profile a command", RunMain},
    {"attach", "PID", "profile a running process", AttachMain},
    {"top", "PID", "watch steps, functions and threads as they happen", TopMain},
    {"dump", "PID", "print every thread's and task's stack, now", DumpMain},
    {"diagnose", "PID", "say which stage limits a pipeline; also with -- COMMAND...", DiagnoseMain},
    {"list", "", "show the daemon's attachments", ListMain},
    {"detach", "PID", "end the daemon's attachments to a process", DetachMain},
    {"fetch", "RUN", "copy a recording from the daemon or the orchestrator", FetchMain},
    {"nodes", "", "show the daemons that an orchestrator knows", NodesMain},
    {"report", "FILE", "print a recording's report", ReportMain},
    {"view", "FILE...", "open recordings in the dashboard", ViewMain},
    {"diff", "FIRST SECOND", "say why one recording's steps are slower than another's", DiffMain},
    {"export", "FILE", "make a web page, a flame graph or another tool's file", ExportMain},
    {"doctor", "", "show what this host allows, and how to fix what it lacks", DoctorMain},
    {"install", "", "install the daemon's systemd unit, from the tarball or the wheel",
     InstallMain},
};

// For py-spy's and perf's users.
constexpr char kInPlaceOfRecord[] =
    "stepscope: there is no record command; attach and run make recordings:\n"
    "  stepscope attach PID --duration 30s -o run.steps     for a running process\n"
    "  stepscope run -o run.steps -- python3 train.py       for a new one\n"
    "  stepscope export run.steps --format svg -o run.svg   then, for a flame graph\n"
    "Native frames, waits and child processes are always recorded, and nothing is paused.\n";

void PrintHelp(FILE* out) {
  absl::FPrintF(out,
                "stepscope shows where each step of a running job spends its time.\n\nCommands:\n");
  for (const Command& command : kCommands) {
    absl::FPrintF(out, "  %-18s  %s\n", absl::StrCat(command.name, " ", command.operands),
                  command.purpose);
  }
  absl::FPrintF(out,
                "\nExample:\n  stepscope attach 4242 --duration 10s\n\nIn place of a PID, give a "
                "word of the command line, such as train.py.\n"
                "stepscope COMMAND --help lists a command's options.\n");
}

}  // namespace

int CommandMain(std::span<const std::string> arguments) {
  if (arguments.empty()) {
    PrintHelp(stderr);
    return kExitUsage;
  }
  const std::string& name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") {
    PrintHelp(stdout);
    return 0;
  }
  if (name == "--version") {
    absl::PrintF("stepscope %s\n", kVersion);
    return 0;
  }
  if (name == "record") {
    std::fputs(kInPlaceOfRecord, stderr);
    return kExitUsage;
  }
  NearNames near(name);
  for (const Command& command : kCommands) {
    if (name == command.name) return command.main(arguments.subspan(1));
    near.Offer(command.name);
  }
  Say(absl::StrCat("unknown command '", name, "'; ",
                   near.Suggestion("stepscope --help lists the commands")));
  return kExitUsage;
}

}  // namespace stepscope
