load("//bazel:cc.bzl", "cc_binary", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "diagnosis",
    srcs = ["diagnosis.cc"],
    hdrs = ["diagnosis.h"],
    deps = [
        "//base",
        "//proto:control",
    ],
)

unit_test(
    name = "diagnosis_test",
    deps = [
        ":diagnosis",
        "//tests/support:protos",
    ],
)

# It is apart because of the macros in the header of ncurses.
cc_library(
    name = "terminal_screen",
    srcs = ["terminal_screen.cc"],
    hdrs = [
        "progress_display.h",
        "terminal_screen.h",
    ],
    deps = [
        "//tools/top",
        "@system//:ncurses",
    ],
)

# The dump command, and what it shares with the others.
cc_library(
    name = "dump",
    srcs = [
        "daemon_link.cc",
        "dump_command.cc",
        "process_operand.cc",
    ],
    hdrs = [
        "daemon_link.h",
        "dump_command.h",
        "process_operand.h",
    ],
    deps = [
        "//daemon:control_socket",
        "//daemon:dump_request",
        "//tools/report",
    ],
)

cc_binary(
    name = "stepscope-dump",
    srcs = [
        "dump_main.cc",
        "dump_static_elfutils.cc",
    ],
    static = True,
    deps = [":dump"],
)

cc_library(
    name = "program",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "command_main.h",
            "diagnosis*",
            "daemon_link.*",
            "dump_*",
            "main.cc",
            "process_operand.*",
            "progress_display.h",
            "terminal_screen.*",
        ],
    ),
    hdrs = ["command_main.h"],
    visibility = ["//packaging:__pkg__"],
    deps = [
        ":diagnosis",
        ":dump",
        ":terminal_screen",
        "//collector/process:procfs",
        "//daemon:control_socket",
        "//daemon:service",
        "//daemon/config:attach_options",
        "//dashboard",
        "//exporter:client",
        "//exporter:recording",
        "//exporter/otlp",
        "//orchestrator:http",
        "//proto:fleet",
        "//tools/report",
        "//tools/symbols",
        "//tools/top",
    ],
)

cc_binary(
    name = "stepscope",
    srcs = ["main.cc"],
    visibility = ["//:__pkg__"],
    deps = [":program"],
)
