load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# The way of recording that needs neither root nor BPF.
cc_library(
    name = "threads",
    srcs = [
        "outside_python.cc",
        "thread_breakpoints.cc",
        "thread_clocks.cc",
        "thread_event.cc",
        "thread_rings.cc",
        "thread_subscription.cc",
        "waiting_thread.cc",
    ],
    hdrs = [
        "outside_python.h",
        "thread_breakpoints.h",
        "thread_clocks.h",
        "thread_event.h",
        "thread_rings.h",
        "thread_subscription.h",
        "waiting_thread.h",
    ],
    visibility = ["//collector:__subpackages__"],
    deps = [
        "//collector/arch:registers",
        "//collector/feed",
        "//collector/python:objects",
    ],
)

unit_test(
    name = "thread_clocks_test",
    deps = [":threads"],
)
