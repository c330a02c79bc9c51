load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = [
    "//analysis:__pkg__",
    "//exporter:__subpackages__",
    "//orchestrator:__subpackages__",
    "//render:__pkg__",
    "//tools:__subpackages__",
])

cc_library(
    name = "stack_view",
    hdrs = ["stack_view.h"],
    deps = ["//proto:events"],
)

# Where steps' time went, and how some steps differ from others. It is pure, and makes no English.
cc_library(
    name = "profile",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["stack_view.h"],
    ),
    deps = [
        ":stack_view",
        "//base:code_origin",
        "//proto:batch",
    ],
)

unit_test(
    name = "profile_test",
    deps = [
        ":profile",
        "//tests/support:protos",
    ],
)
