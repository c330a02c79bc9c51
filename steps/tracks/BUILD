load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = ["//steps:__subpackages__"])

# Steps of asyncio tasks and greenlets, and the requests of Python servers.
cc_library(
    name = "tracks",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:code_origin",
        "//collector/reasons",
        "//steps:loop_search",
        "//steps/live",
        "//steps/python",
    ],
)

unit_test(
    name = "tracks_test",
    deps = [":tracks"],
)
