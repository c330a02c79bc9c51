#ifndef STEPSCOPE_ORCHESTRATOR_STORE_STORED_MESSAGE_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_STORED_MESSAGE_H_

#include <google/protobuf/message.h>

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace stepscope {

// No message in the database is larger.
inline constexpr size_t kMaxStoredBytes = 16 << 20;

absl::Status Damaged();

// A column that is not packed has four zero bytes, a CRC-32 and then the message. No message begins
// with a zero, so the bare ones of version 1 can be told apart. One flipped bit cannot make a
// checked message pass for a bare one.
inline constexpr size_t kChecksumBytes = 8;
std::string WithChecksum(const google::protobuf::Message& message);
absl::Status ParseStored(absl::string_view bytes, google::protobuf::Message* message);

absl::Status UnpackStored(absl::string_view packed, google::protobuf::Message* message);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_STORED_MESSAGE_H_
