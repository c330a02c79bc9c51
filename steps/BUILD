load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = ["//steps:__subpackages__"])

cc_library(
    name = "spec",
    srcs = ["step_spec.cc"],
    hdrs = ["step_spec.h"],
    visibility = [
        "//daemon/config:__pkg__",
        "//steps:__subpackages__",
    ],
    deps = ["//collector/elf"],
)

cc_library(
    name = "series_names",
    hdrs = ["series_names.h"],
    deps = ["//model"],
)

cc_library(
    name = "loop_search",
    hdrs = ["loop_search.h"],
    deps = ["//model"],
)

cc_library(
    name = "boundary_source",
    hdrs = [
        "boundary_source.h",
        "pinned_loops.h",
    ],
    deps = [
        "//collector:observer",
        ":series_names",
        ":spec",
    ],
)

# Decides what a step is, from what the collector observes.
cc_library(
    name = "steps",
    srcs = [
        "item_counters.cc",
        "step_sources.cc",
    ],
    hdrs = [
        "item_counters.h",
        "step_sources.h",
    ],
    visibility = ["//daemon:__subpackages__"],
    deps = [
        "//steps/live",
        "//steps/named",
        "//steps/native",
        "//steps/python",
        "//steps/tracks",
    ],
)

unit_test(
    name = "step_spec_test",
    deps = [":spec"],
)
