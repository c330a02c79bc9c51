load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = ["//steps:__subpackages__"])

# Python functions and lines that the user has named.
cc_library(
    name = "python",
    srcs = [
        "process_step_codes.cc",
        "python_calls.cc",
        "python_finder.cc",
        "python_steps.cc",
        "python_tracker.cc",
        "step_code.cc",
        "watch_set.cc",
    ],
    hdrs = [
        "process_step_codes.h",
        "python_calls.h",
        "python_finder.h",
        "python_look.h",
        "python_steps.h",
        "python_tracker.h",
        "step_code.h",
        "track_source.h",
        "watch_set.h",
    ],
    deps = ["//steps:boundary_source"],
)

unit_test(
    name = "python_tracker_test",
    deps = [":python"],
)
