load("//bazel:cc.bzl", "cc_library")
load("//bazel:codegen.bzl", "cc_proto")
load("//bazel:unit_test.bzl", "unit_test")

cc_proto(
    name = "pprof",
    src = "pprof.proto",
)

cc_proto(
    name = "perfetto",
    src = "perfetto.proto",
)

# Batches to other tools' files.
cc_library(
    name = "formats",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//exporter:__subpackages__",
        "//orchestrator:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":perfetto",
        ":pprof",
        "//profile",
        "//proto:batch",
    ],
)

unit_test(
    name = "convert_test",
    deps = [
        ":formats",
        "//tests/support:protos",
    ],
)

unit_test(
    name = "step_ancestry_test",
    deps = [
        ":formats",
        "//tests/support:protos",
    ],
)
