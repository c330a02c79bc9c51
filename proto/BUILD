load("//bazel:cc.bzl", "cc_library")
load("//bazel:codegen.bzl", "cc_proto")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = [
    "//analysis:__pkg__",
    "//daemon:__subpackages__",
    "//exporter:__subpackages__",
    "//orchestrator:__subpackages__",
    "//profile:__pkg__",
    "//render:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_proto(
    name = "findings",
    src = "findings.proto",
)

cc_proto(
    name = "events",
    src = "events.proto",
    deps = [":findings"],
)

cc_proto(
    name = "report",
    src = "report.proto",
    deps = [":events"],
)

cc_proto(
    name = "control",
    src = "control.proto",
    deps = [":report"],
)

cc_proto(
    name = "dump",
    src = "dump.proto",
    deps = [":events"],
)

cc_proto(
    name = "state",
    src = "state.proto",
    deps = [":control"],
)

cc_proto(
    name = "stored",
    src = "stored.proto",
    deps = [":report"],
)

cc_proto(
    name = "hooks",
    src = "hooks.proto",
    deps = [":report"],
)

cc_proto(
    name = "substra",
    src = "substra.proto",
    grpc = True,
)

cc_proto(
    name = "ingest",
    src = "ingest.proto",
    grpc = True,
    deps = [":events"],
)

cc_proto(
    name = "query",
    src = "query.proto",
    grpc = True,
    deps = [":report"],
)

cc_proto(
    name = "views",
    src = "views.proto",
    grpc = True,
    deps = [":query"],
)

cc_proto(
    name = "fleet",
    src = "fleet.proto",
    grpc = True,
    deps = [
        ":control",
        ":query",
    ],
)

# Nothing refers to it: it registers itself at load.
cc_proto(
    name = "health",
    src = "health.proto",
    alwayslink = True,
)

# What every reader of batches needs, so that a report and the orchestrator agree.
cc_library(
    name = "batch",
    srcs = [
        "batch.cc",
        "digest.cc",
        "json.cc",
        "packing.cc",
        "summary.cc",
    ],
    hdrs = [
        "batch.h",
        "digest.h",
        "json.h",
        "packing.h",
        "summary.h",
    ],
    deps = [
        ":stored",
        "//base",
        "@system//:zstd",
    ],
)

unit_test(
    name = "proto_test",
    srcs = [
        "batch_test.cc",
        "digest_test.cc",
        "json_test.cc",
    ],
    deps = [
        ":batch",
        "//tests/support:protos",
        "//tests/support:synthetic_run",
    ],
)
