load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Puts typed data into words. No other code may depend on the wording.
cc_library(
    name = "render",
    srcs = [
        "explanations.cc",
        "notices.cc",
        "phrases.cc",
        "reasons.cc",
        "step_names.cc",
    ],
    hdrs = [
        "explanations.h",
        "notices.h",
        "phrases.h",
        "reasons.h",
        "step_names.h",
    ],
    visibility = [
        "//analysis:__pkg__",
        "//daemon:__subpackages__",
        "//exporter:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//base",
        "//model",
        "//profile",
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
