#ifndef STEPSCOPE_EXPORTER_PROTO_ENUMS_H_
#define STEPSCOPE_EXPORTER_PROTO_ENUMS_H_

#include "model/step.h"
#include "proto/events.pb.h"

namespace stepscope {

// These enums list the same things in the same order, after the schema's UNSPECIFIED.
template <typename Proto, typename Model>
constexpr Proto AfterUnspecified(Model value) {
  return static_cast<Proto>(static_cast<int>(value) + 1);
}
static_assert(AfterUnspecified<v1::Status>(StepStatus::kUnfinished) == v1::Status_MAX);
static_assert(AfterUnspecified<v1::ThreadState>(ThreadState::kStopped) == v1::ThreadState_MAX);
static_assert(AfterUnspecified<v1::Gap::Cause>(Gap::Cause::kDaemonDown) ==
              v1::Gap::CAUSE_DAEMON_DOWN);
static_assert(AfterUnspecified<v1::Reason>(Reason::kSwap) == v1::Reason_MAX);
static_assert(static_cast<int>(TrackKind::kFiber) == v1::TrackKind_MAX);
static_assert(static_cast<int>(StackEnd::kNotTaken) == v1::StackEnd_MAX);
static_assert(AfterUnspecified<v1::FunctionKind>(FunctionKind::kPython) == v1::FunctionKind_MAX);

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_PROTO_ENUMS_H_
