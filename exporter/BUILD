load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//exporter:__subpackages__",
        "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "batch_sink",
    hdrs = ["batch_sink.h"],
    deps = [
        "//base",
        "//proto:events",
    ],
)

cc_library(
    name = "batch_builder",
    srcs = [
        "batch_builder.cc",
        "batch_tables.cc",
    ],
    hdrs = [
        "batch_builder.h",
        "batch_tables.h",
        "proto_enums.h",
    ],
    deps = [
        "//model",
        "//proto:batch",
        "//render",
    ],
)

cc_library(
    name = "recording",
    srcs = ["recording.cc"],
    hdrs = ["recording.h"],
    deps = [
        ":batch_sink",
        "//proto:batch",
    ],
)

cc_library(
    name = "spool",
    srcs = [
        "lost_batches.cc",
        "spool.cc",
        "spool_files.cc",
    ],
    hdrs = [
        "lost_batches.h",
        "spool.h",
        "spool_files.h",
    ],
    deps = [
        ":batch_sink",
        "//proto:batch",
    ],
)

cc_library(
    name = "client_options",
    srcs = ["client_options.cc"],
    hdrs = ["client_options.h"],
    deps = ["//base:tls_files"],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        ":client_options",
        "//base:grpc_util",
    ],
)

cc_library(
    name = "sender",
    srcs = ["sender.cc"],
    hdrs = ["sender.h"],
    deps = [
        ":client",
        ":spool",
        "//base:worker_thread",
        "//proto:ingest",
    ],
)

unit_test(
    name = "exporter_test",
    srcs = [
        "batch_builder_test.cc",
        "recording_test.cc",
        "sender_test.cc",
        "spool_test.cc",
    ],
    deps = [
        ":batch_builder",
        ":recording",
        ":sender",
        "//tests/support:protos",
        "//tests/support:stacks",
        "//tests/support:synthetic_run",
    ],
)
