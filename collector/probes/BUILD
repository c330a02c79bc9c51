load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "probes",
    srcs = [
        "debug_registers.cc",
        "duplicate_hits.cc",
        "overhead_meter.cc",
    ],
    hdrs = [
        "debug_registers.h",
        "duplicate_hits.h",
        "overhead_meter.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        "//collector/bpf",
        "//collector/feed",
        "//collector/process",
    ],
)

unit_test(
    name = "debug_registers_test",
    deps = [":probes"],
)

unit_test(
    name = "duplicate_hits_test",
    deps = [":probes"],
)

unit_test(
    name = "overhead_meter_test",
    deps = [":probes"],
)
