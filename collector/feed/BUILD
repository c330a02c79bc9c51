load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "feed",
    srcs = [
        "features.cc",
        "kernel_version.cc",
        "watchpoint.cc",
    ],
    hdrs = [
        "features.h",
        "kernel_version.h",
        "python_feed.h",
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

unit_test(
    name = "kernel_version_test",
    deps = [":feed"],
)
