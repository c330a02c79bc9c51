load("//bazel:cc.bzl", "cc_library")

# Plain values that the collector, the timeline and the exporter pass to each other.
cc_library(
    name = "model",
    srcs = [
        "event.cc",
        "stack.cc",
        "thread_clock.cc",
    ],
    hdrs = [
        "event.h",
        "notice.h",
        "reason.h",
        "stack.h",
        "step.h",
        "step_labels.h",
        "thread_clock.h",
    ],
    visibility = [
        "//collector:observers",
        "//daemon:__pkg__",
        "//exporter:__pkg__",
        "//render:__pkg__",
        "//tests:__subpackages__",
        "//timeline:__pkg__",
    ],
    deps = ["@system//:absl"],
)

cc_library(
    name = "pass_count",
    hdrs = ["pass_count.h"],
    visibility = ["//collector:observers"],
)
