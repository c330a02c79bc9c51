#ifndef STEPSCOPE_RENDER_REASONS_H_
#define STEPSCOPE_RENDER_REASONS_H_

#include "absl/strings/string_view.h"
#include "profile/reasons.h"

namespace stepscope {

// "run queue".
absl::string_view NameOf(v1::Reason reason);
// "waiting for a CPU".
absl::string_view VerbOf(v1::Reason reason);

}  // namespace stepscope

#endif  // STEPSCOPE_RENDER_REASONS_H_
