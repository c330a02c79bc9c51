#include "orchestrator/parameters.h"

#include <algorithm>
#include <limits>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/text.h"

namespace stepscope {
namespace {

using google::protobuf::Message;
using google::protobuf::Reflection;
using Field = google::protobuf::FieldDescriptor;

struct Slot {
  Message* message;
  const Field* field;

  bool is_time() const { return field->name().ends_with("_unix_ns"); }
  std::string short_name() const {
    return std::string(absl::StripSuffix(field->json_name(), "UnixNs"));
  }
};

void ListSlots(Message* message, std::vector<Slot>* slots) {
  const google::protobuf::Descriptor& type = *message->GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const Field* field = type.field(i);
    if (field->is_repeated()) continue;
    if (field->type() != Field::TYPE_MESSAGE) {
      slots->push_back({message, field});
    } else {
      ListSlots(message->GetReflection()->MutableMessage(message, field), slots);
    }
  }
}

// Each of these returns what a right value looks like if `text` is wrong, and else an empty string.

template <typename Number>
std::string SetNumber(const Slot& slot, const std::string& text,
                      void (Reflection::*set)(Message*, const Field*, Number) const) {
  Number number = 0;
  if (!absl::SimpleAtoi(text, &number)) {
    // A limit has its maximum anyway.
    if (slot.field->name() != "limit" || !std::ranges::all_of(text, absl::ascii_isdigit))
      return std::is_signed_v<Number> ? "a whole number" : "a whole number from 0 up";
    number = std::numeric_limits<Number>::max();
  }
  (slot.message->GetReflection()->*set)(slot.message, slot.field, number);
  return "";
}

std::string SetTime(const Slot& slot, const std::string& text) {
  if (SetNumber(slot, text, &Reflection::SetInt64).empty()) return "";
  absl::Time time;
  // The plus sign of a zone that was not escaped has become a space.
  if (!absl::ParseTime(absl::RFC3339_full, absl::StrReplaceAll(text, {{" ", "+"}}), &time, nullptr))
    return "Unix nanoseconds, or a time such as 2026-12-25T09:30:00Z";
  slot.message->GetReflection()->SetInt64(slot.message, slot.field, absl::ToUnixNanos(time));
  return "";
}

std::string SetEnum(const Slot& slot, const std::string& text) {
  const google::protobuf::EnumDescriptor& type = *slot.field->enum_type();
  std::vector<std::string> choices;
  for (int i = 0; i < type.value_count(); ++i) {
    const std::string name = absl::AsciiStrToLower(type.value(i)->name());
    const std::string word = name.substr(name.find('_') + 1);
    if (const std::string given = absl::AsciiStrToLower(text); given == name || given == word) {
      slot.message->GetReflection()->SetEnum(slot.message, slot.field, type.value(i));
      return "";
    }
    if (i > 0) choices.push_back(word);
  }
  return "one of " + absl::StrJoin(choices, ", ");
}

std::string Set(const Slot& slot, const std::string& text) {
  const Reflection& access = *slot.message->GetReflection();
  if (slot.field->type() == Field::TYPE_BOOL) {
    bool on = true;
    if (!text.empty() && !absl::SimpleAtob(text, &on)) return "true or false";
    access.SetBool(slot.message, slot.field, on);
    return "";
  }
  if (text.empty()) return "";
  switch (slot.field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return SetNumber(slot, text, &Reflection::SetInt32);
    case Field::CPPTYPE_UINT32:
      return SetNumber(slot, text, &Reflection::SetUInt32);
    case Field::CPPTYPE_INT64:
      return slot.is_time() ? SetTime(slot, text) : SetNumber(slot, text, &Reflection::SetInt64);
    case Field::CPPTYPE_UINT64:
      return SetNumber(slot, text, &Reflection::SetUInt64);
    case Field::CPPTYPE_ENUM:
      return SetEnum(slot, text);
    case Field::CPPTYPE_STRING:
      if (ValidUtf8(text, 4 * text.size() + 4) != text) return "text in UTF-8";
      access.SetString(slot.message, slot.field, text);
      return "";
    default:
      return "it over gRPC";
  }
}

}  // namespace

absl::Status SetFields(const Parameters& parameters, Message* request) {
  std::vector<Slot> slots;
  ListSlots(request, &slots);
  std::set<const Field*> given;
  for (const auto& parameter : parameters) {
    const std::string& name = parameter.first;
    const auto slot = std::ranges::find_if(slots, [&](const Slot& known) {
      return name == known.field->json_name() || name == known.field->name() ||
             name == known.short_name();
    });
    if (slot == slots.end()) {
      NearNames near(name);
      std::vector<std::string> names;
      for (const Slot& known : slots) {
        if (!given.contains(known.field)) near.Offer(names.emplace_back(known.short_name()));
      }
      return absl::InvalidArgumentError(
          absl::StrCat("unknown parameter '", ValidUtf8(name, 60), "'; ",
                       near.Suggestion(names.empty() ? "leave it out"
                                                     : "there are " + absl::StrJoin(names, ", "))));
    }
    if (!given.insert(slot->field).second)
      return absl::InvalidArgumentError(absl::StrCat(name, " is given twice; give it once"));
    if (const std::string wanted = Set(*slot, parameter.second); !wanted.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("bad value '", ValidUtf8(parameter.second, 60),
                                                     "' for ", name, "; give ", wanted));
    }
  }
  return absl::OkStatus();
}

}  // namespace stepscope
