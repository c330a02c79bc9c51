load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "spec",
    srcs = ["step_spec.cc"],
    hdrs = ["step_spec.h"],
    visibility = [
        "//collector:observers",
        "//daemon/config:__pkg__",
    ],
    deps = ["//collector/elf"],
)

cc_library(
    name = "call_tracker",
    srcs = [
        "native/call_tracker.cc",
        "native/control_flow.cc",
        "native/sampled_calls.cc",
    ],
    hdrs = [
        "native/call_tracker.h",
        "native/control_flow.h",
        "native/sampled_calls.h",
        "native/step_function.h",
    ],
    deps = [
        "//collector/arch:instructions",
        "//collector/unwind",
        "//model",
    ],
)

cc_library(
    name = "python_tracker",
    srcs = [
        "python/python_calls.cc",
        "python/python_tracker.cc",
        "python/step_code.cc",
    ],
    hdrs = [
        "python/python_calls.h",
        "python/python_look.h",
        "python/python_tracker.h",
        "python/step_code.h",
    ],
    deps = [
        "//collector/feed",
        "//collector/python:objects",
    ],
)

cc_library(
    name = "steps",
    srcs = [
        "python/copy_notes.cc",
        "native/function_code.cc",
        "item_counters.cc",
        "native/link_closer.cc",
        "native/native_steps.cc",
        "native/probe_plan.cc",
        "native/probe_set.cc",
        "python/process_step_codes.cc",
        "python/python_finder.cc",
        "python/python_steps.cc",
        "native/step_finder.cc",
        "step_sources.cc",
        "python/watch_set.cc",
    ],
    hdrs = [
        "boundary_source.h",
        "python/copy_notes.h",
        "native/function_code.h",
        "item_counters.h",
        "native/link_closer.h",
        "native/native_steps.h",
        "native/probe_plan.h",
        "native/probe_set.h",
        "python/process_step_codes.h",
        "python/python_finder.h",
        "python/python_steps.h",
        "series_names.h",
        "native/step_finder.h",
        "step_sources.h",
        "python/watch_set.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        ":call_tracker",
        ":python_tracker",
        ":spec",
        "//collector/arch:instructions",
        "//collector/feed",
        "//collector/process",
        "//collector/python",
        "//collector/symbols",
    ],
)

unit_test(
    name = "steps_test",
    srcs = [
        "native/call_tracker_test.cc",
        "native/control_flow_test.cc",
        "python/python_tracker_test.cc",
        "step_spec_test.cc",
    ],
    deps = [
        ":call_tracker",
        ":python_tracker",
        ":spec",
    ],
)
