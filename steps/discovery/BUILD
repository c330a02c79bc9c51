load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Pure: from trails of stacks to the loop that makes steps, and its passes.
cc_library(
    name = "loops",
    srcs = [
        "code_shape.cc",
        "loop_choice.cc",
        "loop_survey.cc",
        "pass_cutter.cc",
        "trail.cc",
    ],
    hdrs = [
        "code_shape.h",
        "loop_choice.h",
        "loop_survey.h",
        "pass_cutter.h",
        "trail.h",
    ],
    deps = [
        "//collector/arch:instructions",
        "//collector/python:objects",
        "//model",
    ],
)

cc_library(
    name = "discovery",
    srcs = [
        "child_steps.cc",
        "child_steps.h",
        "discovery.cc",
        "found_loop.cc",
        "found_loop.h",
        "loop_names.cc",
        "loop_names.h",
        "loop_search.cc",
        "loop_search.h",
        "loop_trials.cc",
        "loop_trials.h",
        "routines.cc",
        "routines.h",
        "runners_up.cc",
        "runners_up.h",
    ],
    hdrs = ["discovery.h"],
    visibility = ["//collector:__pkg__"],
    deps = [
        ":loops",
        "//base:code_origin",
        "//collector/perf",
        "//steps",
    ],
)

unit_test(
    name = "loops_test",
    deps = [":loops"],
)
