load("//bazel:cc.bzl", "cc_binary", "cc_library")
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

# One run's pipeline.
cc_library(
    name = "attachment",
    srcs = [
        "attachment.cc",
        "governor.cc",
        "live_view.cc",
        "memory_account.cc",
        "pod.cc",
        "run_meter.cc",
        "run_settings.cc",
    ],
    hdrs = [
        "attachment.h",
        "governor.h",
        "live_view.h",
        "memory_account.h",
        "pod.h",
        "run_meter.h",
        "run_settings.h",
    ],
    deps = [
        "//analysis",
        "//collector",
        "//collector:counts",
        "//collector/process:procfs",
        "//daemon/config:attach_options",
        "//exporter:batch_builder",
        "//exporter:batch_sink",
        "//proto:state",
        "//render",
        "//steps",
        "//timeline",
        "@system//:jemalloc",
        "@system//:re2",
    ],
)

cc_library(
    name = "dump_request",
    srcs = ["dump_request.cc"],
    hdrs = ["dump_request.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//base:redaction",
        "//collector/dump",
        "//exporter:batch_builder",
        "//proto:dump",
        "//render",
    ],
)

# The CLI runs this itself where there is no daemon.
cc_library(
    name = "service",
    srcs = [
        "admission.cc",
        "attachments.cc",
        "caller.cc",
        "host_facts.cc",
        "kernel_source.cc",
        "mishaps.cc",
        "run_outputs.cc",
        "service.cc",
    ],
    hdrs = [
        "admission.h",
        "attachments.h",
        "caller.h",
        "host_facts.h",
        "kernel_source.h",
        "mishaps.h",
        "run_outputs.h",
        "service.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":attachment",
        ":control_socket",
        ":dump_request",
        "//base:systemd",
        "//daemon/config",
        "//daemon/state",
        "//exporter:recording",
    ],
)

cc_library(
    name = "program",
    srcs = [
        "auto_attacher.cc",
        "auto_attacher.h",
        "daemon_main.cc",
        "extras.cc",
        "extras.h",
        "fleet_link.cc",
        "fleet_link.h",
        "listener.cc",
        "listener.h",
        "process_list.cc",
        "process_list.h",
        "resumption.cc",
        "resumption.h",
        "uplink.cc",
        "uplink.h",
    ],
    hdrs = ["daemon_main.h"],
    visibility = ["//packaging:__pkg__"],
    deps = [
        ":service",
        "//collector/perf",
        "//daemon/hooks",
        "//exporter:sender",
        "//exporter/substra",
        "//proto:fleet",
    ],
)

cc_binary(
    name = "stepscoped",
    srcs = ["main.cc"],
    visibility = ["//:__pkg__"],
    deps = [":program"],
)

unit_test(
    name = "daemon_test",
    srcs = [
        "admission_test.cc",
        "governor_test.cc",
        "live_view_test.cc",
        "run_settings_test.cc",
    ],
    deps = [
        ":service",
        "//tests/support:protos",
    ],
)
