load("//bazel:cc.bzl", "cc_library")
load("//bazel:codegen.bzl", "cc_proto")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = ["//steps:__subpackages__"])

# Pure: from observations to the loop that makes steps, and its passes.
cc_library(
    name = "discovery",
    srcs = [
        "discovery.cc",
        "first_passes.cc",
        "guess_tally.cc",
        "history.cc",
        "landmark_tally.cc",
        "loop_choice.cc",
        "loop_series.cc",
        "loop_tally.cc",
        "pass_cutter.cc",
        "probe_planner.cc",
        "process_steps.cc",
        "runners_up.cc",
        "thread_loops.cc",
    ],
    hdrs = [
        "discovery.h",
        "first_passes.h",
        "guess_tally.h",
        "history.h",
        "landmark_tally.h",
        "loop_choice.h",
        "loop_series.h",
        "loop_tally.h",
        "observation.h",
        "pass_cutter.h",
        "pass_signs.h",
        "policy.h",
        "probe_planner.h",
        "process_steps.h",
        "runners_up.h",
        "target.h",
        "thread_loops.h",
    ],
    deps = [
        "//base",
        "//model",
        "//model:pass_count",
        "//steps:loop_search",
        "//steps:series_names",
    ],
)

cc_proto(
    name = "trace",
    src = "trace.proto",
)

cc_library(
    name = "trace_writer",
    srcs = ["trace_writer.cc"],
    hdrs = ["trace_writer.h"],
    deps = [
        ":discovery",
        ":trace",
    ],
)

cc_library(
    name = "replay",
    srcs = ["replay.cc"],
    hdrs = ["replay.h"],
    deps = [
        ":discovery",
        ":trace",
        "@system//:zstd",
    ],
)

unit_test(
    name = "discovery_test",
    srcs = [
        "first_passes_test.cc",
        "landmark_tally_test.cc",
        "outcome.h",
        "replay_test.cc",
        "scripted_test.cc",
    ],
    data = ["//tests/traces"],
    deps = [":replay"],
)
