#ifndef STEPSCOPE_DAEMON_CONFIG_ATTACH_OPTIONS_H_
#define STEPSCOPE_DAEMON_CONFIG_ATTACH_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/flags.h"
#include "proto/control.pb.h"

namespace stepscope {

inline constexpr uint32_t kDefaultHz = 99;
inline constexpr uint32_t kMaxHz = 20'000;
inline constexpr int64_t kShortestWindowNs = 1'000'000;
// 1000%. A larger share is a slip, and restrains nothing.
inline constexpr double kMaxShare = 10;
inline constexpr char kShareExample[] =
    "a percentage above zero and up to 1000%, such as 1% or 0.5%";

// The options that say what to record: on a command line, in a rule or in the variable STEPSCOPE.
// They write into `request`.
void AddAttachFlags(FlagSet& flags, v1::AttachRequest* request);

// "yes", "on", "true" or "1", or their opposites, in any case.
std::optional<bool> ParseSwitch(absl::string_view text);

// "5%" is 0.05.
std::optional<double> ParseShare(absl::string_view text);

// The value of STEPSCOPE: a switch, or options that may be quoted. Nothing if it is off.
absl::StatusOr<std::optional<v1::AttachRequest>> ParseVariable(absl::string_view value);

// The same, together with the value of STEPSCOPE_DIAGNOSTIC_MODE. Either may be empty.
absl::StatusOr<std::optional<v1::AttachRequest>> ParseVariables(absl::string_view value,
                                                                absl::string_view diagnostic_mode);

// Quotes keep a word together. Nothing is expanded.
absl::StatusOr<std::vector<std::string>> SplitWords(absl::string_view text);

// The one of them that also applies to reading a recording.
void AddOwnCodeFlag(FlagSet& flags, google::protobuf::RepeatedPtrField<std::string>* prefixes);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_CONFIG_ATTACH_OPTIONS_H_
