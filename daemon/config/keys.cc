#include "daemon/config/keys.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "base/flags.h"
#include "base/text.h"

namespace stepscope {
namespace {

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
  return Typed(value, kShareExample, ParseShare,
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

Access Duration(int64_t* value) {
  const auto parse = [](const std::string& text) {
    const std::optional<int64_t> ns = ParseDuration(text);
    return ns >= kMillisecond && ns <= 3600 * kSecond ? ns : std::nullopt;
  };
  return Typed(value, "a time with its unit, such as 10s (at most 1h)", parse,
               [](int64_t ns) { return absl::FormatDuration(absl::Nanoseconds(ns)); });
}

Access List(std::vector<std::string>* value, const std::string& wanted,
            bool (*is_valid)(const std::string&)) {
  const auto parse = [=](const std::string& text) {
    std::vector<std::string> items = absl::StrSplit(text, ',', absl::SkipWhitespace());
    for (std::string& item : items) absl::StripAsciiWhitespace(&item);
    return !items.empty() && std::ranges::all_of(items, is_valid) ? std::optional(items)
                                                                  : std::nullopt;
  };
  return Typed(value, wanted + ", with commas between them", parse,
               [](const std::vector<std::string>& items) { return absl::StrJoin(items, ", "); });
}

// Each line of the key adds one.
Access Patterns(std::vector<std::string>* patterns) {
  const auto add = [=](const std::string& text) -> std::string {
    const std::string fault = Redaction::FaultOf(text);
    if (!fault.empty()) return absl::StrCat("a regular expression (", Printable(fault), ")");
    if (!text.empty()) patterns->push_back(text);
    return "";
  };
  return {add, [=] {
            return patterns->empty()
                       ? ""
                       : absl::StrCat("\"", absl::StrJoin(*patterns, "\"\nsecret = \""), "\"");
          }};
}

// As a header of gRPC or HTTP can carry it.
bool IsWord(const std::string& text) { return std::ranges::all_of(text, absl::ascii_isgraph); }

bool IsUrl(const std::string& text) {
  absl::string_view rest = text;
  if (!absl::ConsumePrefix(&rest, "http://") && !absl::ConsumePrefix(&rest, "https://"))
    return false;
  const std::string host(rest.substr(0, rest.find_first_of("/?")));
  return IsWord(text) && host.find('@') == std::string::npos &&
         (ParseHostPort(host) || ParseHostPort(host + ":80"));
}

bool IsCommand(const std::string& text) {
  const absl::StatusOr<std::vector<std::string>> words = SplitWords(text);
  return words.ok() && !words->empty() && words->front().starts_with('/');
}

ConfigKey MakeKey(std::string section, std::string name, Access access) {
  return {std::move(section), std::move(name), std::move(access.first), std::move(access.second)};
}

}  // namespace

std::vector<ConfigKey> KeysOf(Config* config) {
  const auto is_address = [](const std::string& text) {
    return text.empty() || !SplitAddresses(text).empty();
  };
  const auto is_node = [](const std::string& text) {
    return text.size() <= 253 && Printable(text) == text;
  };
  const auto is_one_address = [](const std::string& text) {
    return text.empty() || SplitAddresses(text).size() == 1;
  };
  const auto is_step = [](const std::string& text) {
    return text.size() <= 100 && Printable(text) == text;
  };
  SubstraOptions& substra = config->substra;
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
      MakeKey("commands", "arguments", Switch(&config->redaction.keeps_arguments)),
      MakeKey("commands", "secret", Patterns(&config->redaction.patterns)),
      MakeKey("substra", "address", Text(&substra.address, "HOST:PORT", is_one_address)),
      MakeKey("substra", "mspid", Text(&substra.mspid, "a name in ASCII, without spaces", IsWord)),
      MakeKey("substra", "channel",
              Text(&substra.channel, "a name in ASCII, without spaces", IsWord)),
      MakeKey("substra", "steps", List(&substra.steps, "names of at most 100 bytes", is_step)),
      MakeKey("substra", "tls", Switch(&substra.tls)),
      MakeKey("substra", "tls_ca", Path(&substra.tls_files.ca)),
      MakeKey("substra", "tls_cert", Path(&substra.tls_files.certificate)),
      MakeKey("substra", "tls_key", Path(&substra.tls_files.key)),
      MakeKey("substra", "allow_users", Switch(&substra.allow_users)),
      MakeKey("substra", "clamp", Switch(&substra.clamp)),
  };
}

std::vector<ConfigKey> KeysOf(Hook* hook) {
  const auto is_event = [](const std::string& text) {
    return std::ranges::count(Hook().events, text) > 0;
  };
  return {
      MakeKey(kHookSection, "command",
              Text(&hook->command, "a program's absolute path, and any arguments", IsCommand)),
      MakeKey(kHookSection, "url",
              Text(&hook->url, "http://HOST/PATH or https://HOST/PATH, with no password", IsUrl)),
      MakeKey(kHookSection, "token_file", Path(&hook->token_file)),
      MakeKey(kHookSection, "events",
              List(&hook->events, "any of finding, stage and run", is_event)),
      MakeKey(kHookSection, "timeout", Duration(&hook->timeout_ns)),
      MakeKey(kHookSection, "user", Text(&hook->user, "a user's name", IsWord)),
  };
}

std::vector<ConfigKey> ConditionsOf(Rule* rule) {
  std::vector<ConfigKey> keys;
  for (const auto& [name, pattern] : {std::pair("executable", &rule->executable),
                                      {"command", &rule->command},
                                      {"cgroup", &rule->cgroup},
                                      {"unit", &rule->unit}}) {
    keys.push_back(MakeKey(kRuleSection, name,
                           Text(pattern, "a name or a pattern",
                                [](const std::string& text) { return !text.empty(); })));
  }
  return keys;
}

// A rule's other keys are the options of attach.
std::vector<ConfigKey> KeysOf(Rule* rule) {
  std::vector<ConfigKey> keys = ConditionsOf(rule);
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
    keys.push_back({kRuleSection, absl::StrReplaceAll(flag.names[0].substr(2), {{"-", "_"}}), set});
  }
  return keys;
}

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
  add(request.diagnostic(), "diagnose", "yes");
  add(request.max_overhead() != 0, "max_overhead", absl::StrCat(100 * request.max_overhead(), "%"));
  add(request.trace_discovery(), "trace_discovery", "yes");
  for (const std::string& path : request.own_code()) add(true, "own_code", path);
  add(!request.key().empty(), "key", request.key());
  add(!request.job().empty(), "job", request.job());
  add(request.has_rank(), "rank", request.rank());
  return text;
}

}  // namespace stepscope
