load("//bazel:cc.bzl", "cc_binary", "cc_library")
load("//bazel:unit_test.bzl", "fuzzer", "unit_test")

cc_library(
    name = "unwind",
    srcs = [
        "fallback_rules.cc",
        "libunwind_engine.cc",
        "unwinder.cc",
    ],
    hdrs = [
        "fallback_rules.h",
        "libunwind_engine.h",
        "unwinder.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        "//collector/arch:instructions",
        "//collector/arch:registers",
        "//collector/process",
        "//model",
        "@system//:unwind",
    ],
)

cc_library(
    name = "odd_frames",
    testonly = True,
    srcs = ["odd_frames_for_test.cc"],
    hdrs = ["odd_frames_for_test.h"],
    copts = ["-fomit-frame-pointer"],
)

unit_test(
    name = "unwinder_test",
    deps = [
        ":odd_frames",
        ":unwind",
    ],
)

fuzzer(
    name = "unwind_fuzz",
    deps = [":unwind"],
)

cc_binary(
    name = "unwind_bench",
    srcs = ["unwind_bench.cc"],
    copts = ["-fomit-frame-pointer"],
    deps = [":unwind"],
)
