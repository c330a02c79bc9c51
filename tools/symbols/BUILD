load("//bazel:cc.bzl", "cc_library")

# Names a recording's frames afterwards. Only the command links it, so the daemon never downloads.
cc_library(
    name = "symbols",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//collector/symbols",
        "//proto:batch",
        "@system//:debuginfod",
    ],
)
