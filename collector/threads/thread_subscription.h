#ifndef STEPSCOPE_COLLECTOR_THREADS_THREAD_SUBSCRIPTION_H_
#define STEPSCOPE_COLLECTOR_THREADS_THREAD_SUBSCRIPTION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "collector/feed/subscription.h"

namespace stepscope {

// Records through per-thread perf events and /proc, with no more privilege than a debugger has.
// `why_no_bpf` is a clause for the notice that says what is missing.
absl::StatusOr<std::unique_ptr<Subscription>> MakeThreadSubscription(const SamplingEvent& event,
                                                                     std::string why_no_bpf);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_THREADS_THREAD_SUBSCRIPTION_H_
