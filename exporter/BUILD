load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = [
    "//daemon:__subpackages__",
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
    ],
    deps = [
        "//model",
        "//proto:batch",
    ],
)

cc_library(
    name = "recording",
    srcs = ["recording.cc"],
    hdrs = ["recording.h"],
    deps = [
        ":batch_sink",
        "//proto:batch",
        "@system//:zstd",
    ],
)

cc_library(
    name = "grpc_sink",
    srcs = ["grpc_sink.cc"],
    hdrs = ["grpc_sink.h"],
    deps = [
        ":batch_sink",
        "//proto:ingest",
    ],
)

unit_test(
    name = "exporter_test",
    srcs = [
        "batch_builder_test.cc",
        "grpc_sink_test.cc",
        "recording_test.cc",
    ],
    deps = [
        ":batch_builder",
        ":grpc_sink",
        ":recording",
        "//tests/support:protos",
        "//tests/support:stacks",
    ],
)
