#ifndef STEPSCOPE_PROTO_SUMMARY_H_
#define STEPSCOPE_PROTO_SUMMARY_H_

#include "proto/events.pb.h"
#include "proto/report.pb.h"

namespace stepscope {

// Adds a valid batch to its run's totals. Batches may come in any order, but each only once.
void AddToSummary(const v1::Batch& batch, v1::Summary* summary);

}  // namespace stepscope

#endif  // STEPSCOPE_PROTO_SUMMARY_H_
