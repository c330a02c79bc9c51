load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# The text of `stepscope top`. It knows no terminal.
cc_library(
    name = "top",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//proto:control",
        "//tools/report",
    ],
)

unit_test(
    name = "screen_test",
    deps = [
        ":top",
        "//tests/support:protos",
    ],
)
