load("//bazel:codegen.bzl", "cc_proto")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//exporter:__pkg__",
    "//orchestrator:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_proto(
    name = "events",
    src = "events.proto",
)

cc_proto(
    name = "report",
    src = "report.proto",
    deps = [":events"],
)

cc_proto(
    name = "control",
    src = "control.proto",
    deps = [
        ":events",
        ":report",
    ],
)

cc_proto(
    name = "state",
    src = "state.proto",
    deps = [
        ":control",
        ":events",
        ":report",
    ],
)

cc_proto(
    name = "ingest",
    src = "ingest.proto",
    grpc = True,
    deps = [":events"],
)

# What every reader of batches needs, so that a report and the orchestrator agree.
cc_library(
    name = "batch",
    srcs = [
        "batch.cc",
        "json.cc",
        "summary.cc",
    ],
    hdrs = [
        "batch.h",
        "json.h",
        "summary.h",
    ],
    deps = [
        ":events",
        ":report",
        "//base",
    ],
)

unit_test(
    name = "batch_test",
    deps = [
        ":batch",
        "//tests/support:protos",
    ],
)
