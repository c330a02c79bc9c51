#include "daemon/config/config.h"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "collector/perf/sampling_event.h"
#include "daemon/config/ini_file.h"
#include "daemon/config/keys.h"

namespace stepscope {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;

absl::Status At(int line, const std::string& fault) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line, ": ", fault));
}

bool HasName(const std::string& section) {
  return section == kRuleSection || section == kHookSection;
}

class Parser {
 public:
  absl::Status Take(const IniEntry& entry) {
    return entry.key.empty() ? Heading(entry) : Value(entry);
  }

  absl::StatusOr<Config> Finish() {
    RETURN_IF_ERROR(CloseSection());
    const SubstraOptions& substra = config_.substra;
    if (!substra.address.empty() && (substra.mspid.empty() || substra.channel.empty())) {
      return At(lines_[{"substra", "address"}],
                "Substra wants to know who calls; set mspid and channel too");
    }
    return std::move(config_);
  }

 private:
  absl::Status Heading(const IniEntry& entry) {
    RETURN_IF_ERROR(CloseSection());
    const size_t word_end = std::min(entry.section.find_first_of(" \t.:"), entry.section.size());
    section_ = absl::AsciiStrToLower(entry.section.substr(0, word_end));
    const absl::string_view rest = absl::string_view(entry.section).substr(word_end);
    const std::string name(absl::StripSuffix(
        absl::StripPrefix(absl::StripAsciiWhitespace(rest.substr(rest.empty() ? 0 : 1)), "\""),
        "\""));
    if (HasName(section_)) {
      if (name.empty() || Printable(name) != name) {
        return At(entry.line, absl::StrCat("a ", section_, " needs a name; write it as [", section_,
                                           " training]"));
      }
      if (!lines_.try_emplace({section_, name}, entry.line).second) {
        return At(entry.line,
                  absl::StrCat("there is a ", section_, " ", name, " already; rename one"));
      }
      rule_ = {.name = name};
      hook_ = {.name = name};
      section_line_ = entry.line;
      return absl::OkStatus();
    }
    if (name.empty() && std::ranges::count(keys_, section_, &ConfigKey::section) > 0)
      return absl::OkStatus();
    NearNames near(section_);
    for (const char* known : {"daemon", "orchestrator", "budget", "users", "commands", "substra"})
      near.Offer(known, absl::StrCat("[", known, "]"));
    near.Offer(kRuleSection, "[rule NAME]");
    near.Offer(kHookSection, "[hook NAME]");
    return At(entry.line,
              absl::StrCat("unknown section [", entry.section, "]; ",
                           near.Suggestion("there are [daemon], [orchestrator], [budget], [users], "
                                           "[commands], [substra], [rule NAME] and [hook NAME]")));
  }

  absl::Status Value(const IniEntry& entry) {
    const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(entry.key), {{"-", "_"}});
    const auto key = std::ranges::find_if(keys_, [&](const ConfigKey& known) {
      return known.section == section_ && known.name == name;
    });
    if (key == keys_.end()) return At(entry.line, Unknown(entry, name));
    const std::string scope = HasName(section_) ? absl::StrCat(section_line_) : section_;
    const bool may_repeat =
        name == "step" || name == "loop" || name == "own_code" || name == "secret";
    const auto [first, is_new] =
        lines_.try_emplace({scope, may_repeat ? "=" + entry.value : name}, entry.line);
    if (!is_new) {
      return At(entry.line, absl::StrCat(may_repeat ? entry.value : name, " is set on line ",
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
    for (const ConfigKey& key : keys_) {
      if (key.section != section_) {
        elsewhere.Offer(key.name, absl::StrCat(key.name, " under [", key.section,
                                               HasName(key.section) ? " NAME]" : "]"));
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

  absl::Status CloseSection() {
    if (section_ == kHookSection) {
      if (hook_.command.empty() == hook_.url.empty())
        return At(section_line_,
                  absl::StrCat("give hook ", hook_.name, " either a command or a url"));
      config_.hooks.push_back(hook_);
    }
    if (section_ != kRuleSection) return absl::OkStatus();
    if (!rule_.HasCondition()) {
      return At(section_line_,
                absl::StrCat(
                    "rule ", rule_.name,
                    " would match every process; give it an executable, command, cgroup or unit"));
    }
    config_.rules.push_back(rule_);
    return absl::OkStatus();
  }

  std::vector<ConfigKey> AllKeys() {
    std::vector<ConfigKey> keys = KeysOf(&config_);
    std::ranges::move(KeysOf(&rule_), std::back_inserter(keys));
    std::ranges::move(KeysOf(&hook_), std::back_inserter(keys));
    return keys;
  }

  Config config_;
  // The one that is being read.
  Rule rule_;
  Hook hook_;
  const std::vector<ConfigKey> keys_ = AllKeys();
  std::string section_;
  int section_line_ = 0;
  std::map<std::pair<std::string, std::string>, int> lines_;  // Where each key was set.
};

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
  for (const ConfigKey& key : KeysOf(&copy)) {
    if (std::exchange(section, key.section) != key.section)
      absl::StrAppend(&text, "\n[", section, "]\n");
    absl::StrAppend(&text, key.name, " = ", key.show(), "\n");
  }
  for (Rule& rule : copy.rules) {
    absl::StrAppend(&text, "\n[rule ", rule.name, "]\n");
    for (const ConfigKey& key : ConditionsOf(&rule)) {
      if (!key.show().empty()) absl::StrAppend(&text, key.name, " = \"", key.show(), "\"\n");
    }
    text += OptionLines(rule.request);
  }
  for (Hook& hook : copy.hooks) {
    absl::StrAppend(&text, "\n[hook ", hook.name, "]\n");
    for (const ConfigKey& key : KeysOf(&hook)) {
      if (!key.show().empty()) absl::StrAppend(&text, key.name, " = \"", key.show(), "\"\n");
    }
  }
  return text.substr(1);
}

}  // namespace stepscope
