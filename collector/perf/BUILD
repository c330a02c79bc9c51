load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "perf",
    srcs = [
        "perf_open.cc",
        "perf_ring.cc",
        "pfm.cc",
        "pfm.h",
        "sampling_event.cc",
        "sideband.cc",
    ],
    hdrs = [
        "perf_open.h",
        "perf_ring.h",
        "sampling_event.h",
        "sideband.h",
    ],
    visibility = [
        "//collector:observers",
        "//daemon:__subpackages__",
    ],
    deps = [
        "//base",
        "//collector/process:procfs",
        "@system//:pfm",
    ],
)

unit_test(
    name = "perf_test",
    deps = [":perf"],
)
