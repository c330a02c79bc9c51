load("//bazel:cc.bzl", "cc_library")
load("//bazel:codegen.bzl", "cc_proto")

cc_proto(
    name = "messages",
    src = "otlp.proto",
)

cc_library(
    name = "otlp",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//orchestrator:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":messages",
        "//base:grpc_util",
        "//base:http_post",
        "//exporter/formats",
    ],
)
