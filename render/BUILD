load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Puts typed data into words. No other code may depend on the wording.
cc_library(
    name = "render",
    srcs = [
        "notices.cc",
        "step_names.cc",
    ],
    hdrs = [
        "notices.h",
        "step_names.h",
    ],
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

unit_test(
    name = "render_test",
    deps = [
        ":render",
        "//tests/support:protos",
    ],
)
