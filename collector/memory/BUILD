load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# How much memory the target holds, and whose it is.
cc_library(
    name = "memory",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//collector:__pkg__"],
    deps = [
        "//collector/arch:instructions",
        "//collector/bpf:records",
        "//collector/probes",
        "//collector/process",
        "//collector/symbols",
        "//model",
    ],
)

unit_test(
    name = "memory_test",
    deps = [":memory"],
)
