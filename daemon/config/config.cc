#include "daemon/config/config.h"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "collector/perf/sampling_event.h"
#include "daemon/config/ini_file.h"

namespace stepscope {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;
constexpr char kRule[] = "rule";

struct Key {
  std::string section;
  std::string name;
  FlagSet::Setter set;
  std::function<std::string()> show;
};

// A value and the ways to read and write it.
using Access = std::pair<FlagSet::Setter, std::function<std::string()>>;

template <typename T, typename Parse, typename Show>
Access Typed(T* value, const std::string& wanted, Parse parse, Show show) {
  return {[=](const std::string& text) {
            const std::optional<T> parsed = parse(text);
            *value = parsed.value_or(*value);
            return parsed ? "" : wanted;
          },
          [=] { return show(*value); }};
}

Access Switch(bool* value) {
  return Typed(value, "yes or no", ParseSwitch, [](bool on) { return on ? "yes" : "no"; });
}

Access Count(int64_t* value, int64_t max) {
  const auto parse = [=](const std::string& text) {
    int64_t number = 0;
    return absl::SimpleAtoi(text, &number) && number >= 1 && number <= max ? std::optional(number)
                                                                           : std::nullopt;
  };
  return Typed(value, absl::StrCat("a whole number from 1 to ", max), parse,
               [](int64_t number) { return absl::StrCat(number); });
}

Access Size(int64_t* value) {
  const auto parse = [](const std::string& text) {
    const std::optional<int64_t> bytes = ParseBytes(text);
    return bytes >= 1'000'000 ? bytes : std::nullopt;
  };
  return Typed(value, "a size with its unit, such as 250MB or 2GiB (at least 1MB)", parse,
               [](int64_t bytes) { return absl::StrCat(bytes / 1'000'000, "MB"); });
}

Access Percentage(double* value) {
  const auto parse = [](absl::string_view text) {
    double number = 0;
    const bool ok = absl::ConsumeSuffix(&text, "%") && absl::SimpleAtod(text, &number);
    return ok && number > 0 && number <= 1000 ? std::optional(number / 100) : std::nullopt;
  };
  return Typed(value, "a percentage above zero, such as 1% or 0.5%", parse,
               [](double share) { return absl::StrCat(100 * share, "%"); });
}

Access Text(std::string* value, const std::string& wanted, bool (*is_valid)(const std::string&)) {
  return Typed(
      value, wanted,
      [=](const std::string& text) { return is_valid(text) ? std::optional(text) : std::nullopt; },
      [](const std::string& text) { return text; });
}

Access Path(std::string* value) {
  return Text(value, "an absolute path",
              [](const std::string& text) { return text.empty() || text.starts_with('/'); });
}

Key MakeKey(std::string section, std::string name, Access access) {
  return {std::move(section), std::move(name), std::move(access.first), std::move(access.second)};
}

std::vector<Key> KeysOf(Config* config) {
  const auto is_address = [](const std::string& text) {
    return text.empty() || !SplitAddresses(text).empty();
  };
  const auto is_node = [](const std::string& text) {
    return text.size() <= 253 && Printable(text) == text;
  };
  ClientOptions& client = config->orchestrator.client;
  return {
      MakeKey("daemon", "memory", Size(&config->daemon.memory)),
      MakeKey("daemon", "keep", Size(&config->daemon.keep)),
      MakeKey("daemon", "environment", Switch(&config->daemon.environment)),
      MakeKey("orchestrator", "address", Text(&client.addresses, kAddressesWanted, is_address)),
      MakeKey("orchestrator", "spool", Size(&config->orchestrator.spool)),
      MakeKey("orchestrator", "token_file", Path(&client.token_file)),
      MakeKey("orchestrator", "tls", Switch(&client.tls)),
      MakeKey("orchestrator", "tls_ca", Path(&client.tls_files.ca)),
      MakeKey("orchestrator", "tls_cert", Path(&client.tls_files.certificate)),
      MakeKey("orchestrator", "tls_key", Path(&client.tls_files.key)),
      MakeKey("orchestrator", "node",
              Text(&config->orchestrator.node, "a name of at most 253 bytes", is_node)),
      MakeKey("orchestrator", "allow_attach", Switch(&config->orchestrator.allow_attach)),
      MakeKey("budget", "cpu", Percentage(&config->budget.cpu)),
      MakeKey("budget", "memory", Size(&config->budget.memory)),
      MakeKey("budget", "max_cpu", Percentage(&config->budget.max_cpu)),
      MakeKey("budget", "max_hz", Count(&config->budget.max_hz, kMaxHz)),
      MakeKey("users", "allow", Switch(&config->users.allow)),
      MakeKey("users", "yama", Switch(&config->users.yama)),
      MakeKey("users", "max_attachments", Count(&config->users.max_attachments, 32)),
      MakeKey("users", "max_hz", Count(&config->users.max_hz, 1'000'000)),
  };
}

std::vector<Key> ConditionsOf(Rule* rule) {
  std::vector<Key> keys;
  for (const auto& [name, pattern] : {std::pair("executable", &rule->executable),
                                      {"command", &rule->command},
                                      {"cgroup", &rule->cgroup},
                                      {"unit", &rule->unit}}) {
    keys.push_back(MakeKey(kRule, name,
                           Text(pattern, "a name or a pattern",
                                [](const std::string& text) { return !text.empty(); })));
  }
  return keys;
}

// A rule's other keys are the options of attach.
std::vector<Key> KeysOf(Rule* rule) {
  std::vector<Key> keys = ConditionsOf(rule);
  FlagSet flags("");
  AddAttachFlags(flags, &rule->request);
  for (const FlagSet::Flag& flag : flags.flags()) {
    FlagSet::Setter set = flag.setter;
    if (!flag.takes_value) {
      set = [set](const std::string& text) -> std::string {
        const std::optional<bool> on = ParseSwitch(text);
        return !on ? "yes or no" : *on ? set("") : "";
      };
    }
    keys.push_back({kRule, absl::StrReplaceAll(flag.names[0].substr(2), {{"-", "_"}}), set});
  }
  return keys;
}

absl::Status At(int line, const std::string& fault) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line, ": ", fault));
}

class Parser {
 public:
  absl::Status Take(const IniEntry& entry) {
    return entry.key.empty() ? Heading(entry) : Value(entry);
  }

  absl::StatusOr<Config> Finish() {
    RETURN_IF_ERROR(CloseRule());
    return std::move(config_);
  }

 private:
  absl::Status Heading(const IniEntry& entry) {
    RETURN_IF_ERROR(CloseRule());
    const size_t word_end = std::min(entry.section.find_first_of(" \t.:"), entry.section.size());
    section_ = absl::AsciiStrToLower(entry.section.substr(0, word_end));
    const absl::string_view rest = absl::string_view(entry.section).substr(word_end);
    const std::string name(absl::StripSuffix(
        absl::StripPrefix(absl::StripAsciiWhitespace(rest.substr(rest.empty() ? 0 : 1)), "\""),
        "\""));
    if (section_ == kRule) {
      if (name.empty() || Printable(name) != name) {
        return At(entry.line, "a rule needs a name; write it as [rule training]");
      }
      if (std::ranges::count(config_.rules, name, &Rule::name) > 0) {
        return At(entry.line, absl::StrCat("there is a rule ", name, " already; rename one"));
      }
      rule_ = {.name = name};
      rule_line_ = entry.line;
      return absl::OkStatus();
    }
    if (name.empty() && std::ranges::count(keys_, section_, &Key::section) > 0)
      return absl::OkStatus();
    NearNames near(section_);
    for (const char* known : {"daemon", "orchestrator", "budget", "users"})
      near.Offer(known, absl::StrCat("[", known, "]"));
    near.Offer(kRule, "[rule NAME]");
    return At(
        entry.line,
        absl::StrCat("unknown section [", entry.section, "]; ",
                     near.Suggestion(
                         "there are [daemon], [orchestrator], [budget], [users] and [rule NAME]")));
  }

  absl::Status Value(const IniEntry& entry) {
    const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(entry.key), {{"-", "_"}});
    const auto key = std::ranges::find_if(
        keys_, [&](const Key& known) { return known.section == section_ && known.name == name; });
    if (key == keys_.end()) return At(entry.line, Unknown(entry, name));
    const std::string scope = section_ == kRule ? absl::StrCat(rule_line_) : section_;
    const bool is_series = name == "step" || name == "loop";
    const auto [first, is_new] =
        lines_.try_emplace({scope, is_series ? "=" + entry.value : name}, entry.line);
    if (!is_new) {
      return At(entry.line, absl::StrCat(is_series ? entry.value : name, " is set on line ",
                                         first->second, " already; remove one of the two"));
    }
    if (const std::string wanted = key->set(entry.value); !wanted.empty()) {
      return At(entry.line, absl::StrCat("bad value '", ValidUtf8(entry.value, 80), "' for ", name,
                                         "; give ", wanted));
    }
    const absl::Status event =
        name == "event" ? SamplingEvent::Named(entry.value, 1).status() : absl::OkStatus();
    return event.ok() ? event : At(entry.line, std::string(event.message()));
  }

  std::string Unknown(const IniEntry& entry, const std::string& name) const {
    NearNames here(name);
    NearNames elsewhere(name);
    elsewhere.Offer("orchestrator", "address under [orchestrator]");
    std::string all;
    for (const Key& key : keys_) {
      if (key.section != section_) {
        elsewhere.Offer(key.name, absl::StrCat(key.name, " under [", key.section,
                                               key.section == kRule ? " NAME]" : "]"));
        continue;
      }
      here.Offer(key.name);
      absl::StrAppend(&all, all.empty() ? "its keys are " : ", ", key.name);
    }
    return absl::StrCat(
        "unknown key '", ValidUtf8(entry.key, 80), "' ",
        section_.empty() ? "before any section" : absl::StrCat("in [", entry.section, "]"), "; ",
        here.Suggestion(elsewhere.Suggestion(all.empty() ? "see stepscoped.conf(5)" : all)));
  }

  absl::Status CloseRule() {
    if (section_ != kRule) return absl::OkStatus();
    if (!rule_.HasCondition()) {
      return At(rule_line_,
                absl::StrCat(
                    "rule ", rule_.name,
                    " would match every process; give it an executable, command, cgroup or unit"));
    }
    config_.rules.push_back(rule_);
    return absl::OkStatus();
  }

  std::vector<Key> AllKeys() {
    std::vector<Key> keys = KeysOf(&config_);
    std::ranges::move(KeysOf(&rule_), std::back_inserter(keys));
    return keys;
  }

  Config config_;
  Rule rule_;  // The one that is being read.
  const std::vector<Key> keys_ = AllKeys();
  std::string section_;
  int rule_line_ = 0;
  std::map<std::pair<std::string, std::string>, int> lines_;  // Where each key was set.
};

std::string OptionLines(const v1::AttachRequest& request) {
  std::string text;
  const auto add = [&](bool is_set, const char* key, const absl::AlphaNum& value) {
    if (is_set) absl::StrAppend(&text, key, " = ", value, "\n");
  };
  const auto time = [](int64_t ns) { return absl::FormatDuration(absl::Nanoseconds(ns)); };
  for (const v1::Series& series : request.series()) {
    add(series.kind() == v1::Series::KIND_CALL, "step", series.name());
    add(series.kind() == v1::Series::KIND_LOOP, "loop", series.name());
    add(series.kind() == v1::Series::KIND_WINDOW, "window", time(series.window_ns()));
  }
  add(request.hz() != 0, "hz", request.hz());
  add(!request.event().empty(), "event", request.event());
  add(request.interpreter_frames(), "interpreter_frames", "yes");
  add(request.duration_ns() != 0, "duration", time(request.duration_ns()));
  add(!request.job().empty(), "job", request.job());
  add(request.has_rank(), "rank", request.rank());
  return text;
}

}  // namespace

absl::StatusOr<Config> Config::Parse(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<IniEntry> entries, ParseIni(text));
  Parser parser;
  for (const IniEntry& entry : entries) RETURN_IF_ERROR(parser.Take(entry));
  return parser.Finish();
}

absl::StatusOr<Config> Config::Load(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(kMaxFileBytes + 1, '\0');
  const absl::StatusOr<size_t> size =
      file.valid() ? ReadUpTo(file.get(), text.data(), text.size()) : ErrnoError("cannot open it");
  absl::StatusOr<Config> config =
      !size.ok()              ? WithRemedy(size.status(), "give --config a file that can be read")
      : *size > kMaxFileBytes ? absl::InvalidArgumentError("it is over 1 MiB; give a config file")
                              : Parse(text.substr(0, *size));
  if (config.ok()) return config;
  return absl::InvalidArgumentError(absl::StrCat(path, ": ", config.status().message()));
}

bool Config::StillWants(v1::Origin origin, const std::string& trigger,
                        const v1::AttachRequest& request) const {
  if (origin == v1::ORIGIN_ORCHESTRATOR) return orchestrator.allow_attach;
  if (origin != v1::ORIGIN_RULE) return origin != v1::ORIGIN_ENVIRONMENT || daemon.environment;
  const auto rule = std::ranges::find(rules, trigger, &Rule::name);
  return rule != rules.end() && OptionLines(rule->request) == OptionLines(request);
}

std::string Config::ToString() const {
  Config copy = *this;
  std::string text;
  std::string section;
  for (const Key& key : KeysOf(&copy)) {
    if (std::exchange(section, key.section) != key.section)
      absl::StrAppend(&text, "\n[", section, "]\n");
    absl::StrAppend(&text, key.name, " = ", key.show(), "\n");
  }
  for (Rule& rule : copy.rules) {
    absl::StrAppend(&text, "\n[rule ", rule.name, "]\n");
    for (const Key& key : ConditionsOf(&rule)) {
      if (!key.show().empty()) absl::StrAppend(&text, key.name, " = \"", key.show(), "\"\n");
    }
    text += OptionLines(rule.request);
  }
  return text.substr(1);
}

}  // namespace stepscope
