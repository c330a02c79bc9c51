cc_library(
    name = "feed",
    srcs = [
        "features.cc",
        "watchpoint.cc",
    ],
    hdrs = [
        "features.h",
        "subscription.h",
        "watchpoint.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        "//collector/bpf:records",
        "//collector/perf",
        "//model",
    ],
)
