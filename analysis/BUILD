load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Batches to findings. It has no clock, thread, file or system call.
cc_library(
    name = "analysis",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["**/*_test.cc"],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = ["test_scene.h"],
    ),
    visibility = [
        "//daemon:__subpackages__",
        "//orchestrator:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//profile",
        "//proto:batch",
        "//render",
    ],
)

unit_test(
    name = "analyzer_test",
    srcs = [
        "analyzer_test.cc",
        "stages/pipeline_test.cc",
        "test_scene.h",
    ],
    deps = [
        ":analysis",
        "//tests/support:scripted_run",
    ],
)

unit_test(
    name = "rank_comparison_test",
    srcs = [
        "rank_comparison_test.cc",
        "test_scene.h",
    ],
    deps = [
        ":analysis",
        "//tests/support:scripted_run",
    ],
)

unit_test(
    name = "explanations_test",
    srcs = [
        "explanations_test.cc",
        "memory_trend_test.cc",
        "test_scene.h",
    ],
    deps = [
        ":analysis",
        "//tests/support:scripted_run",
    ],
)
