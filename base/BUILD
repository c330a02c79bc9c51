load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "base",
    srcs = [
        "command.cc",
        "file.cc",
        "flags.cc",
        "text.cc",
    ],
    hdrs = [
        "bounded_queue.h",
        "clock.h",
        "command.h",
        "file.h",
        "flags.h",
        "signals.h",
        "status.h",
        "text.h",
        "version.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "systemd",
    srcs = ["systemd.cc"],
    hdrs = ["systemd.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":base",
        "@system//:systemd",
    ],
)

unit_test(
    name = "base_test",
    deps = [":base"],
)
