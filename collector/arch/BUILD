load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# All that the collector knows of x86-64.
package(default_visibility = ["//collector:observers"])

exports_files(["kernel_x86_64.h"])

cc_library(
    name = "registers",
    hdrs = ["registers.h"],
)

cc_library(
    name = "block_copy",
    hdrs = ["block_copy.h"],
)

cc_library(
    name = "instructions",
    srcs = [
        "frame_shape.cc",
        "instructions.cc",
    ],
    hdrs = [
        "frame_shape.h",
        "instructions.h",
    ],
    deps = [
        ":registers",
        "@system//:capstone",
    ],
)

unit_test(
    name = "instructions_test",
    deps = [":instructions"],
)
