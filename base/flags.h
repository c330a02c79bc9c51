#ifndef STEPSCOPE_BASE_FLAGS_H_
#define STEPSCOPE_BASE_FLAGS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace stepscope {

// Parses one command's options. Abseil's flags are global and can be neither repeated nor spelled
// with dashes, which rules them out for a tool with subcommands.
class FlagSet {
 public:
  // Returns what a right value looks like if `value` is wrong, and else an empty string.
  using Setter = std::function<std::string(const std::string& value)>;

  struct Flag {
    std::string spelling;
    std::vector<std::string> names;
    bool takes_value;
    std::string help;
    Setter setter;
  };

  struct Operands {
    std::vector<std::string> words;
    bool help = false;
  };

  // `usage` heads the help text. With `command_follows`, the first operand ends the options.
  explicit FlagSet(std::string usage, bool command_follows = false)
      : usage_(std::move(usage)), command_follows_(command_follows) {}

  // `spelling` is as in the help text: "--json", "--hz N", "-o, --output FILE".
  void Add(absl::string_view spelling, absl::string_view help, Setter setter);
  void AddSwitch(absl::string_view spelling, absl::string_view help, bool* out);
  void AddString(absl::string_view spelling, absl::string_view help, std::string* out);
  void AddInteger(absl::string_view spelling, absl::string_view help, int64_t min, int64_t max,
                  std::function<void(int64_t)> store);
  void AddDuration(absl::string_view spelling, absl::string_view help, int64_t min_ns,
                   std::function<void(int64_t)> store);
  void AddChoice(absl::string_view spelling, absl::string_view help,
                 std::vector<std::string> choices, std::string* out);
  // HOST:PORT.
  void AddAddress(absl::string_view spelling, absl::string_view help, std::string* out);

  absl::StatusOr<Operands> Parse(std::span<const std::string> arguments) const;
  std::string Help() const;
  std::string Synopsis() const { return usage_.substr(0, usage_.find('\n')); }

  const std::vector<Flag>& flags() const { return flags_; }

 private:
  absl::StatusOr<const Flag*> Find(absl::string_view name) const;

  std::string usage_;
  bool command_follows_;
  std::vector<Flag> flags_;
};

struct HostPort {
  std::string host;  // An IPv6 address comes without its brackets.
  int port = 0;
};
std::optional<HostPort> ParseHostPort(absl::string_view address);

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_FLAGS_H_
