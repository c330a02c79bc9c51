#include "tools/report/torchx_export.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "proto/json.h"
#include "tools/report/step_order.h"

namespace stepscope {
namespace {

constexpr char kNull[] = "null";

class EventLine {
 public:
  explicit EventLine(const v1::Step& step) : step_(step) {}

  const v1::Attribute* Find(absl::string_view name) const {
    const auto found = std::ranges::find(step_.attributes(), name, &v1::Attribute::name);
    return found == step_.attributes().end() ? nullptr : &*found;
  }

  void Add(absl::string_view key, absl::string_view json) {
    absl::StrAppend(&text_, text_.empty() ? "{\"" : ", \"", key, "\": ", json);
  }
  // These take the attribute of the key's name, if it is of the right type.
  void AddText(absl::string_view key, const std::string& otherwise = kNull) {
    const v1::Attribute* attribute = Find(key);
    Add(key,
        attribute != nullptr && attribute->has_text() ? JsonText(attribute->text()) : otherwise);
  }
  void AddMicroseconds(absl::string_view key, int64_t otherwise_ns) {
    const v1::Attribute* attribute = Find(key);
    Add(key, absl::StrCat(attribute != nullptr && attribute->has_integer()
                              ? attribute->integer()
                              : otherwise_ns / kMicrosecond));
  }
  void AddObject(absl::string_view key) {
    const v1::Attribute* attribute = Find(key);
    google::protobuf::Struct object;
    std::string json;
    const bool is_whole =
        attribute != nullptr &&
        google::protobuf::util::JsonStringToMessage(attribute->text(), &object).ok() &&
        google::protobuf::util::MessageToJsonString(object, &json).ok();
    Add(key, is_whole ? json : kNull);
  }

  std::string Finish() const { return text_ + "}\n"; }

 private:
  const v1::Step& step_;
  std::string text_;
};

std::string FailureOf(const v1::Step& step) {
  if (step.status() != v1::STATUS_FAILED) return kNull;
  return JsonText(step.exception_type().empty()
                      ? step.failure()
                      : absl::StrCat(step.exception_type(), ": ", step.exception_message()));
}

std::string EventOf(const v1::Step& step, const v1::Run& run) {
  EventLine line(step);
  // TorchX's reader fails on a key that it does not know, and 0.7 knows four fewer. So those are
  // written only for an event that had them.
  const v1::Attribute* newer = line.Find("torchx_has_exception_fields");
  const bool is_newer = newer != nullptr && newer->flag();
  line.AddText("session", JsonText(run.id()));
  line.AddText("scheduler", JsonText(""));
  line.Add("api", JsonText(step.name()));
  line.AddText("app_id");
  line.AddText("app_image");
  if (is_newer) line.AddObject("app_metadata");
  line.AddText("runcfg");
  line.AddText("raw_exception", FailureOf(step));
  line.AddText("source", "\"<unknown>\"");
  line.AddMicroseconds("cpu_time_usec", step.cpu_ns());
  line.AddMicroseconds("wall_time_usec", step.wall_ns());
  line.AddMicroseconds("start_epoch_time_usec", step.start_unix_ns());
  line.AddText("workspace");
  if (is_newer) {
    const bool failed = step.status() == v1::STATUS_FAILED;
    line.Add("exception_type", failed ? JsonText(step.exception_type()) : kNull);
    line.Add("exception_message", failed ? JsonText(step.exception_message()) : kNull);
    line.AddText("exception_source_location");
  }
  // Newer still, and so written only where it is set.
  if (const v1::Attribute* code = line.Find("error_code"))
    line.Add("error_code",
             code->has_integer() ? absl::StrCat(code->integer()) : JsonText(code->text()));
  return line.Finish();
}

}  // namespace

absl::Status WriteTorchxEvents(const RunData& run, const StepIndex& index, std::ostream& out) {
  const auto by_end = [&](const v1::Step& step) {
    const bool is_event = step.status() != v1::STATUS_UNFINISHED && index.Includes(step) &&
                          !run.HasStartUpWindows(step.name());
    return is_event ? std::optional(std::pair(step.start_unix_ns() + step.wall_ns(), 0U))
                    : std::nullopt;
  };
  return VisitInOrder(run.source(), by_end,
                      [&](const v1::Step& step) { out << EventOf(step, run.outline().run()); });
}

}  // namespace stepscope
