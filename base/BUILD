load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "base",
    srcs = [
        "clock.cc",
        "command.cc",
        "file.cc",
        "flags.cc",
        "installation.cc",
        "text.cc",
    ],
    hdrs = [
        "bounded_queue.h",
        "clock.h",
        "command.h",
        "file.h",
        "flags.h",
        "host.h",
        "installation.h",
        "one_off_work.h",
        "path_tree.h",
        "recent_lookups.h",
        "signals.h",
        "status.h",
        "text.h",
        "token_bucket.h",
        "version.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
    deps = [
        ":hidden_variables",
        "@system//:absl",
    ],
)

cc_library(
    name = "hidden_variables",
    hdrs = ["hidden_variables.h"],
    visibility = ["//packaging:__pkg__"],
)

cc_library(
    name = "code_origin",
    hdrs = ["code_origin.h"],
    visibility = ["//visibility:public"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "http_post",
    srcs = ["http_post.cc"],
    hdrs = ["http_post.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":base",
        "@system//:curl",
    ],
)

cc_library(
    name = "redaction",
    srcs = ["redaction.cc"],
    hdrs = ["redaction.h"],
    visibility = ["//visibility:public"],
    deps = [
        "@system//:absl",
        "@system//:re2",
    ],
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

cc_library(
    name = "tls_files",
    srcs = ["tls_files.cc"],
    hdrs = ["tls_files.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":base",
        "@system//:crypto",
    ],
)

cc_library(
    name = "grpc_util",
    hdrs = ["grpc_util.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":base",
        "@system//:grpc",
    ],
)

cc_library(
    name = "worker_thread",
    hdrs = ["worker_thread.h"],
    visibility = ["//visibility:public"],
)

unit_test(
    name = "base_test",
    deps = [":base"],
)

unit_test(
    name = "redaction_test",
    deps = [":redaction"],
)
