load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Steps that the job's own code marks, with what is in sdk/.
cc_library(
    name = "named",
    srcs = [
        "invitations.cc",
        "mark.cc",
        "named_steps.cc",
    ],
    hdrs = [
        "invitations.h",
        "mark.h",
        "named_steps.h",
    ],
    visibility = [
        "//collector:__pkg__",
        "//steps:__pkg__",
    ],
    deps = ["//steps:boundary_source"],
)

unit_test(
    name = "named_steps_test",
    deps = [":named"],
)
