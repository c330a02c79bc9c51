load("//bazel:cc.bzl", "cc_library")

# Readings of the GPUs that the target uses.
cc_library(
    name = "gpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//collector:__pkg__"],
    deps = [
        "//collector/process",
        "//collector/symbols",
        "//model",
    ],
)
