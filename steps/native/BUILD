load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = ["//steps:__subpackages__"])

# Native functions and lines that the user has named.
cc_library(
    name = "native",
    srcs = [
        "call_tracker.cc",
        "control_flow.cc",
        "fiber_calls.cc",
        "function_code.cc",
        "thread_stack.cc",
        "link_closer.cc",
        "linkage_stubs.cc",
        "native_steps.cc",
        "probe_plan.cc",
        "probe_rights.cc",
        "probe_set.cc",
        "sampled_calls.cc",
        "step_finder.cc",
    ],
    hdrs = [
        "call_tracker.h",
        "control_flow.h",
        "fiber_calls.h",
        "function_code.h",
        "thread_stack.h",
        "link_closer.h",
        "linkage_stubs.h",
        "native_steps.h",
        "probe_plan.h",
        "probe_rights.h",
        "probe_set.h",
        "sampled_calls.h",
        "step_finder.h",
        "step_function.h",
    ],
    deps = [
        "//collector/arch:instructions",
        "//steps:boundary_source",
    ],
)

unit_test(
    name = "native_test",
    srcs = [
        "call_tracker_test.cc",
        "control_flow_test.cc",
    ],
    deps = [":native"],
)
