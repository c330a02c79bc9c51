#ifndef STEPSCOPE_STEPS_STEP_SPEC_H_
#define STEPSCOPE_STEPS_STEP_SPEC_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace stepscope {

// What the user gave to --step or --loop: FUNCTION, FILE:FUNCTION or, for a loop, FILE:LINE or
// MODULE+0xADDRESS.
struct StepSpec {
  static absl::StatusOr<StepSpec> Parse(const std::string& text, bool is_loop, uint32_t series);

  // What a right text looks like if this one is wrong, and else an empty string.
  static std::string Check(const std::string& text, bool is_loop);

  // Whether a symbol is the function. Outer scopes may be left out, and so may template arguments
  // and parameters, which then match any: "Trainer::Step" is "ns::Trainer<float>::Step(int)".
  bool Matches(absl::string_view symbol) const;
  // Whether a Python function is the one. Outer scopes may be left out, and its module's may be
  // given: "step", "Adam.step" and "optim.adam.Adam.step" are all Adam.step in torch/optim/adam.py.
  bool MatchesPython(absl::string_view qualified_name, absl::string_view path) const;
  // True if no file was given.
  bool MatchesPythonFile(absl::string_view path) const;
  // By its spelling. At least one holds.
  bool MayBePython() const;
  bool MayBeNative() const;
  // "--step train_step".
  std::string AsFlag() const;

  std::string text;
  bool is_loop = false;
  uint32_t series = 0;
  std::string file;
  std::string function;  // Empty for a line or an address.
  int line = 0;
  uint64_t address = 0;    // As linked in the module `file`.
  std::string identifier;  // The function's last, unqualified part.

  // These are for Python, and are never set by the user.
  bool around_line = false;  // It means the outermost loop that has the line, or else its function.
  bool only_where_seen = false;  // It is watched only in the processes that are seen to run it.
  bool sampled = false;          // It gets no watchpoint.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_STEP_SPEC_H_
