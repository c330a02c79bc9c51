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

cc_binary(
    name = "stepscope",
    srcs = [
        "commands.h",
        "daemon_commands.cc",
        "daemon_link.cc",
        "daemon_link.h",
        "diff_command.cc",
        "doctor_command.cc",
        "export_command.cc",
        "fleet.cc",
        "fleet.h",
        "held_child.cc",
        "held_child.h",
        "local_recording.cc",
        "local_recording.h",
        "main.cc",
        "output_file.cc",
        "output_file.h",
        "own_code_option.h",
        "progress_line.cc",
        "progress_line.h",
        "read_commands.cc",
        "record_commands.cc",
        "record_options.cc",
        "record_options.h",
        "recording_file.cc",
        "recording_file.h",
        "remote_attach.cc",
        "remote_attach.h",
        "signal_relay.cc",
        "signal_relay.h",
        "sudo_user.h",
        "view_command.cc",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        "//collector/process:procfs",
        ":diagnosis",
        "//daemon:control_socket",
        "//daemon:service",
        "//daemon/config:attach_options",
        "//exporter:client",
        "//exporter:recording",
        "//exporter/otlp",
        "//orchestrator:http",
        "//proto:fleet",
        "//tools/report",
    ],
)
