#ifndef STEPSCOPE_PROTO_PACKING_H_
#define STEPSCOPE_PROTO_PACKING_H_

#include <google/protobuf/message.h>

#include <cstddef>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace stepscope {

// One zstd frame of the bytes or the message, with its size and a checksum.
std::string PackBytes(absl::string_view plain);
std::string Pack(const google::protobuf::Message& message);

// What a frame says that it holds.
std::optional<size_t> UnpackedSize(absl::string_view packed);

// False if the frame is damaged, or holds over `max_bytes`.
bool Unpack(absl::string_view packed, size_t max_bytes, google::protobuf::Message* message);

}  // namespace stepscope

#endif  // STEPSCOPE_PROTO_PACKING_H_
