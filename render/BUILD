load("//bazel:cc.bzl", "cc_library")

# Puts typed data into words. No other code may depend on the wording.
cc_library(
    name = "render",
    srcs = ["notices.cc"],
    hdrs = ["notices.h"],
    visibility = [
        "//analysis:__pkg__",
        "//daemon:__pkg__",
        "//exporter:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//base",
        "//model",
        "//proto:events",
    ],
)
