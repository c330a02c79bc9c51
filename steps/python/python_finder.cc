#include "steps/python/python_finder.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

constexpr size_t kMaxCopies = 8;

absl::string_view LastPart(absl::string_view name) { return name.substr(name.rfind('.') + 1); }

// A line belongs to the statement around a lambda, a comprehension or a def that begins on it.
bool MayHaveLine(const PythonCode& code, int line, int minor) {
  return (code.head().first_line < line || code.name() == "<module>") &&
         (code.lines().HasLine(line) || minor == 9);
}

// Takes the instructions of a line.
std::vector<int32_t> SitesAround(const Bytecode& bytecode, std::span<const int32_t> units) {
  if (units.empty()) return {};
  std::optional<Bytecode::Loop> outermost;
  for (const Bytecode::Loop& loop : bytecode.Loops()) {
    const bool has_line = loop.start <= units[0] && units[0] <= loop.back_jump;
    if (has_line && (!outermost || loop.start <= outermost->start)) outermost = loop;
  }
  return {outermost ? outermost->head : StepCode::kEntry};
}

// Nobody who gives a bare name means the interpreter's own start-up, which has a `main` too.
bool IsMeant(const StepSpec& spec, const PythonCode& code) {
  const bool is_start_up =
      code.file().starts_with("<frozen ") ||
      (code.file().ends_with("/site.py") && absl::StrContains(code.file(), "/lib/python3"));
  const bool is_bare = spec.file.empty() && !absl::StrContains(spec.function, '.');
  return spec.MatchesPython(code.name(), code.file()) && !(is_start_up && is_bare);
}

}  // namespace

PythonFinder::PythonFinder(std::vector<StepSpec> specs) : specs_(std::move(specs)) {
  for (const StepSpec& spec : specs_) {
    all_series_ |= 1U << spec.series;
    clues_.emplace(spec.series,
                   Clues{NearNames(LastPart(spec.function)), NearNames(BaseName(spec.file))});
  }
}

bool PythonFinder::MayMatch(const std::string& qualified_name, const std::string& file) {
  bool may_match = false;
  for (const StepSpec& spec : specs_) {
    const bool in_file = spec.MatchesPythonFile(file);
    may_match |= in_file && (spec.line != 0 || spec.MatchesPython(qualified_name, file));
    if ((found_series_ >> spec.series & 1) != 0) continue;
    Clues& clues = clues_.at(spec.series);
    clues.saw_file |= in_file;
    if (!in_file) {
      clues.files.Offer(BaseName(file));
    } else if (spec.line == 0) {
      clues.names.Offer(LastPart(qualified_name), qualified_name);
    }
  }
  return may_match;
}

std::vector<StepCodePtr> PythonFinder::Match(ObjectReader& reader, const Interpreter& interpreter,
                                             const PythonCode& code) {
  std::vector<StepCodePtr> matches;
  const CodeHead& head = code.head();
  const int minor = interpreter.version.minor;
  for (const StepSpec& spec : specs_) {
    if (!spec.MatchesPythonFile(code.file())) continue;
    if (!(spec.line == 0 ? IsMeant(spec, code) : MayHaveLine(code, spec.line, minor))) continue;
    std::string& refusal = clues_.at(spec.series).refusal;
    if (spec.line == 0 && (head.flags & CodeHead::kFunction) == 0) {
      refusal = absl::StrCat(code.name(), " is a class or a module; name one of its functions");
      continue;
    }
    if (!spec.is_loop && (head.flags & CodeHead::kGenerator) != 0) {
      refusal = absl::StrCat(code.name(), " is a generator, which runs in pieces ",
                             "among other code; use --loop ", spec.text);
      continue;
    }
    const std::optional<Bytecode> read = reader.BytecodeOf(head);
    if (!read) continue;
    const Bytecode& bytecode = *read;
    std::vector<int32_t> sites = spec.line == 0 ? std::vector{StepCode::kEntry}
                                                : bytecode.ArrivalsAt(code.lines(), spec.line);
    if (spec.around_line) sites = SitesAround(bytecode, sites);
    sites.resize(std::min(sites.size(), kMaxCopies));
    for (const int32_t site : sites) {
      matches.push_back(std::make_shared<StepCode>(code.shared_from_this(), interpreter, bytecode,
                                                   spec.series, spec.is_loop, site));
      matches.back()->is_copy = site != sites[0];
      found_series_ |= 1U << spec.series;
    }
  }
  return matches;
}

std::string PythonFinder::Explain(const StepSpec& spec) const {
  const Clues& clues = clues_.at(spec.series);
  if (!clues.refusal.empty()) return clues.refusal;
  if (!spec.file.empty() && !clues.saw_file) {
    return absl::StrCat("no Python code from that file has been imported; ",
                        clues.files.Suggestion("check the file's name"));
  }
  if (spec.line != 0) {
    return "that file's code has no statement on that line; check the line against the file as it "
           "was when the job started";
  }
  return absl::StrCat(
      "no Python function of that name has been imported",
      spec.file.empty() ? "" : " from that file", "; ",
      clues.names.Suggestion("run without --step to see the functions that it spends time in"));
}

}  // namespace stepscope
