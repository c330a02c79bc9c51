#include "orchestrator/store/stored_message.h"

#include <zlib.h>

#include <cstdint>

#include "proto/packing.h"

namespace stepscope {
namespace {

std::string ChecksumOf(absl::string_view bytes) {
  const uint64_t head =
      uint64_t{crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())} << 32;
  return {reinterpret_cast<const char*>(&head), kChecksumBytes};
}

}  // namespace

absl::Status Damaged() {
  return absl::DataLossError("the database holds a damaged row; restore it from a backup");
}

std::string WithChecksum(const google::protobuf::Message& message) {
  const std::string bytes = message.SerializeAsString();
  return ChecksumOf(bytes) + bytes;
}

absl::Status ParseStored(absl::string_view bytes, google::protobuf::Message* message) {
  if (bytes.size() >= kChecksumBytes && bytes[0] == '\0') {
    if (bytes.substr(0, kChecksumBytes) != ChecksumOf(bytes.substr(kChecksumBytes)))
      return Damaged();
    bytes.remove_prefix(kChecksumBytes);
  }
  return message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ? absl::OkStatus()
                                                                               : Damaged();
}

absl::Status UnpackStored(absl::string_view packed, google::protobuf::Message* message) {
  return Unpack(packed, kMaxStoredBytes, message) ? absl::OkStatus() : Damaged();
}

}  // namespace stepscope
