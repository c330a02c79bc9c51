load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "control_socket",
    srcs = ["control_socket.cc"],
    hdrs = ["control_socket.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools/cli:__pkg__",
    ],
    deps = [
        "//base",
        "//proto:control",
    ],
)

# The CLI runs this itself where there is no daemon.
cc_library(
    name = "service",
    srcs = [
        "attachment.cc",
        "run_settings.cc",
        "service.cc",
    ],
    hdrs = [
        "attachment.h",
        "run_settings.h",
        "service.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":control_socket",
        "//collector",
        "//collector/process:procfs",
        "//exporter:batch_builder",
        "//exporter:recording",
        "//timeline",
    ],
)

cc_binary(
    name = "stepscoped",
    srcs = [
        "listener.cc",
        "listener.h",
        "main.cc",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":service",
        "//exporter:grpc_sink",
    ],
)

unit_test(
    name = "run_settings_test",
    deps = [
        ":service",
        "//tests/support:protos",
    ],
)
