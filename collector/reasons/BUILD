load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Why threads wait: what their waits are on, and the limits on their CPU.
cc_library(
    name = "reasons",
    srcs = [
        "cpu_limits.cc",
        "cpu_quota.cc",
        "listeners.cc",
        "wait_targets.cc",
    ],
    hdrs = [
        "cpu_limits.h",
        "cpu_quota.h",
        "listeners.h",
        "wait_targets.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        "//collector/arch:registers",
        "//collector/bpf:records",
        "//collector/process",
        "//collector/symbols",
        "//collector/unwind",
        "//model",
    ],
)

unit_test(
    name = "reasons_test",
    deps = [":reasons"],
)
