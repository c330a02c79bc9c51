load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "access",
    srcs = [
        "rights.cc",
        "target_root.cc",
    ],
    hdrs = [
        "rights.h",
        "target_root.h",
    ],
    visibility = [
        "//collector:observers",
        "//daemon:__subpackages__",
    ],
    deps = ["//collector/process:procfs"],
)

unit_test(
    name = "access_test",
    deps = [":access"],
)
