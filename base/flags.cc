#include "base/flags.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace stepscope {

void FlagSet::Add(absl::string_view spelling, absl::string_view help, Setter setter) {
  Flag flag{std::string(spelling), {}, false, std::string(help), std::move(setter)};
  for (const absl::string_view word :
       absl::StrSplit(spelling, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    if (word[0] == '-') {
      flag.names.emplace_back(word);
    } else {
      flag.takes_value = true;
    }
  }
  flags_.push_back(std::move(flag));
}

void FlagSet::AddSwitch(absl::string_view spelling, absl::string_view help, bool* out) {
  Add(spelling, help, [out](const std::string&) {
    *out = true;
    return "";
  });
}

void FlagSet::AddString(absl::string_view spelling, absl::string_view help, std::string* out) {
  Add(spelling, help, [out](const std::string& value) {
    *out = value;
    return value.empty() ? "a value that is not empty" : "";
  });
}

void FlagSet::AddInteger(absl::string_view spelling, absl::string_view help, int64_t min,
                         int64_t max, std::function<void(int64_t)> store) {
  Add(spelling, help, [=, store = std::move(store)](const std::string& value) -> std::string {
    int64_t number = 0;
    if (!absl::SimpleAtoi(value, &number) || number < min || number > max) {
      return absl::StrCat("a whole number from ", min,
                          max >= INT32_MAX ? " up" : absl::StrCat(" to ", max));
    }
    store(number);
    return "";
  });
}

void FlagSet::AddDuration(absl::string_view spelling, absl::string_view help, int64_t min_ns,
                          std::function<void(int64_t)> store) {
  Add(spelling, help, [=, store = std::move(store)](const std::string& value) -> std::string {
    const std::optional<int64_t> ns = ParseDuration(value);
    if (!ns || *ns < min_ns) {
      return absl::StrCat("a time with its unit, such as 500ms, 10s or 5m (at least ",
                          FormatDuration(min_ns), ")");
    }
    store(*ns);
    return "";
  });
}

void FlagSet::AddChoice(absl::string_view spelling, absl::string_view help,
                        std::vector<std::string> choices, std::string* out) {
  Add(spelling, help, [out, choices = std::move(choices)](const std::string& value) {
    *out = value;
    return std::ranges::count(choices, value) > 0 ? "" : absl::StrJoin(choices, " or ");
  });
}

void FlagSet::AddAddress(absl::string_view spelling, absl::string_view help, std::string* out) {
  Add(spelling, help, [out](const std::string& value) {
    *out = value;
    return ParseHostPort(value) ? "" : "HOST:PORT, such as 127.0.0.1:7410";
  });
}

absl::StatusOr<const FlagSet::Flag*> FlagSet::Find(absl::string_view name) const {
  NearNames near(name);
  for (const Flag& flag : flags_) {
    for (const std::string& known : flag.names) {
      if (known == name) return &flag;
      if (name.size() > 2) near.Offer(known);
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown option ", name, "; ", near.Suggestion("--help lists the options")));
}

absl::StatusOr<FlagSet::Operands> FlagSet::Parse(std::span<const std::string> arguments) const {
  Operands operands;
  bool options_ended = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (options_ended || word.size() < 2 || word[0] != '-') {
      operands.words.push_back(word);
      options_ended |= command_follows_;
    } else if (word == "--") {
      options_ended = true;
    } else if (word == "--help" || word == "-h") {
      return Operands{.help = true};
    } else {
      const size_t equals = word.find('=');
      const std::string name = word.substr(0, equals);
      ASSIGN_OR_RETURN(const Flag* flag, Find(name));
      std::string value;
      if (equals != std::string::npos) {
        if (!flag->takes_value) {
          return absl::InvalidArgumentError(absl::StrCat(name, " takes no value; give it alone"));
        }
        value = word.substr(equals + 1);
      } else if (flag->takes_value) {
        ++i;
        if (i == arguments.size() || arguments[i].starts_with("--")) {
          return absl::InvalidArgumentError(
              absl::StrCat(name, " needs a value; write ", flag->spelling));
        }
        value = arguments[i];
      }
      if (const std::string wanted = flag->setter(value); !wanted.empty()) {
        return absl::InvalidArgumentError(
            absl::StrCat("bad value '", ValidUtf8(value, 80), "' for ", name, "; give ", wanted));
      }
    }
  }
  return operands;
}

std::string FlagSet::Help() const {
  size_t width = 0;
  for (const Flag& flag : flags_) width = std::max(width, flag.spelling.size());
  std::string help = absl::StrCat("Usage: ", usage_, "\n\nOptions:\n");
  for (const Flag& flag : flags_) {
    absl::StrAppendFormat(&help, "  %-*s  %s\n", static_cast<int>(width), flag.spelling, flag.help);
  }
  return help;
}

std::optional<HostPort> ParseHostPort(absl::string_view address) {
  const size_t colon = address.rfind(':');
  HostPort parsed;
  if (colon == absl::string_view::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &parsed.port) || parsed.port < 0 ||
      parsed.port > 65535) {
    return std::nullopt;
  }
  absl::string_view host = address.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  if (host.empty() || host.find_first_of(bracketed ? "/ " : ":/ ") != absl::string_view::npos) {
    return std::nullopt;
  }
  parsed.host = std::string(host);
  return parsed;
}

}  // namespace stepscope
