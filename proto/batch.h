#ifndef STEPSCOPE_PROTO_BATCH_H_
#define STEPSCOPE_PROTO_BATCH_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "proto/events.pb.h"

namespace stepscope {

inline constexpr uint32_t kBatchFormatVersion = 1;
// gRPC's default limit, less room for the request around the batch.
inline constexpr size_t kMaxBatchBytes = (4 << 20) - 1024;

using FunctionTable = google::protobuf::RepeatedPtrField<v1::Function>;

// Checks the version and every index, so that the functions below need not.
absl::Status ValidateBatch(const v1::Batch& batch);

// Replaces a step's references to its batch's function table with the names.
void ExpandStep(const FunctionTable& functions, v1::Step* step);

// Whether the step's times cover all of it, so that it belongs in percentiles.
bool IsWhole(const v1::Step& step);

}  // namespace stepscope

#endif  // STEPSCOPE_PROTO_BATCH_H_
