#include "exporter/formats/step_facts.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kMaxTextBytes = 1024;

std::string Word(const std::string& enum_name) {
  return absl::AsciiStrToLower(enum_name.substr(enum_name.find('_') + 1));
}

}  // namespace

std::vector<v1::Attribute> FactsOf(const v1::Step& step, const v1::Batch& batch) {
  std::vector<v1::Attribute> facts;
  const auto add = [&](const std::string& name) {
    facts.emplace_back().set_name(name);
    return &facts.back();
  };
  add("index")->set_integer(static_cast<int64_t>(step.index()));
  if (step.has_job_index()) add("job_index")->set_integer(step.job_index());
  if (step.has_outer_index()) add("outer_index")->set_integer(step.outer_index());
  add("status")->set_text(Word(v1::Status_Name(step.status())));
  add("boundary")->set_text(Word(v1::Boundary_Name(step.boundary())));
  add("cpu_ns")->set_integer(step.cpu_ns());
  add("run_queue_ns")->set_integer(step.run_queue_ns());
  add("blocked_ns")->set_integer(step.blocked_ns());
  for (const v1::ReasonTime& time : step.reasons())
    add(absl::StrCat("reason.", Word(v1::Reason_Name(time.reason())), "_ns"))
        ->set_integer(time.wall_ns());
  if (step.memory_growth_bytes() != 0)
    add("memory_growth_bytes")->set_integer(step.memory_growth_bytes());
  if (step.track_kind() != v1::TRACK_KIND_THREAD) {
    add("track_kind")->set_text(Word(Word(v1::TrackKind_Name(step.track_kind()))));
    add("track_id")->set_integer(static_cast<int64_t>(step.track_id()));
  }
  if (step.has_rank()) add("rank")->set_integer(step.rank());
  if (step.incomplete()) add("incomplete")->set_flag(true);
  if (!step.failure().empty()) add("failure")->set_text(ValidUtf8(step.failure(), kMaxTextBytes));
  if (!step.command().empty()) add("command")->set_text(ValidUtf8(step.command(), kMaxTextBytes));
  if (step.has_exit_status()) add("exit_status")->set_integer(step.exit_status());
  const auto hottest =
      std::ranges::max_element(step.functions(), {}, &v1::FunctionTime::self_wall_ns);
  if (hottest != step.functions().end())
    add("top_function")->set_text(batch.functions(static_cast<int>(hottest->function())).name());
  for (const v1::Attribute& attribute : step.attributes())
    facts.emplace_back(attribute).set_name("attribute." + attribute.name());
  return facts;
}

}  // namespace stepscope
