#include "collector/perf/pfm.h"

#include <perfmon/pfmlib_perf_event.h>

#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace stepscope {
namespace {

std::string SuggestEvent(const std::string& name) {
  NearNames near(name);
  for (int pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; ++pmu) {
    pfm_pmu_info_t source{.size = sizeof source};
    if (pfm_get_pmu_info(static_cast<pfm_pmu_t>(pmu), &source) != PFM_SUCCESS ||
        !source.is_present) {
      continue;
    }
    for (int event = source.first_event; event != -1; event = pfm_get_event_next(event)) {
      pfm_event_info_t info{.size = sizeof info};
      if (pfm_get_event_info(event, PFM_OS_PERF_EVENT, &info) == PFM_SUCCESS) {
        near.Offer(absl::AsciiStrToLower(info.name));
      }
    }
  }
  return near.Suggestion("give a libpfm4 name, such as cpu-clock, cycles or page-faults");
}

}  // namespace

absl::StatusOr<EncodedEvent> EncodeEvent(const std::string& name) {
  static std::mutex library;
  const std::lock_guard lock(library);
  perf_event_attr attr{};
  pfm_perf_encode_arg_t argument{.attr = &attr, .size = sizeof argument};
  int result = pfm_initialize();
  if (result == PFM_SUCCESS) {
    result =
        pfm_get_os_event_encoding(name.c_str(), PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
  }
  if (result != PFM_SUCCESS) {
    return absl::InvalidArgumentError(absl::StrCat("libpfm4 has no event '", name, "' here (",
                                                   pfm_strerror(result), "); ",
                                                   SuggestEvent(name)));
  }
  return EncodedEvent{.type = attr.type,
                      .config = {attr.config, attr.config1, attr.config2},
                      .exclude_user = attr.exclude_user != 0,
                      .exclude_kernel = attr.exclude_kernel != 0};
}

}  // namespace stepscope
