load("//bazel:cc.bzl", "cc_library")

# What the collector and the steps ask of a language's runtime.
cc_library(
    name = "runtime",
    srcs = ["code_shape.cc"],
    hdrs = [
        "code_shape.h",
        "runtime.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        "//collector/feed",
        "//collector/process",
        "//collector/symbols",
        "//collector/unwind",
        "//model:pass_count",
    ],
)
