load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "hooks",
    srcs = [
        "hook_runner.cc",
        "hook_sink.cc",
        "journal_report.cc",
        "unprivileged.cc",
        "unprivileged.h",
        "webhook.cc",
    ],
    hdrs = [
        "hook_runner.h",
        "hook_sink.h",
        "journal_report.h",
        "webhook.h",
    ],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//analysis",
        "//base:http_post",
        "//base:systemd",
        "//base:tls_files",
        "//daemon/config",
        "//exporter:batch_sink",
        "//proto:batch",
        "//proto:hooks",
    ],
)
