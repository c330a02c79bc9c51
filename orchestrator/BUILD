load("//bazel:cc.bzl", "cc_binary", "cc_library")
load("//bazel:unit_test.bzl", "fuzzer", "unit_test")

cc_library(
    name = "parameters",
    srcs = ["parameters.cc"],
    hdrs = ["parameters.h"],
    deps = [
        "//base",
        "@system//:protobuf",
    ],
)

# It is apart because Boost takes long to compile.
cc_library(
    name = "http",
    srcs = ["http_server.cc"],
    hdrs = ["server.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":routes",
        "//orchestrator/net",
    ],
)

# The API and the dashboard over HTTP, which `stepscope view` serves too.
cc_library(
    name = "routes",
    srcs = [
        "http_guards.cc",
        "http_routes.cc",
        "http_tls.cc",
    ],
    hdrs = [
        "http_guards.h",
        "http_routes.h",
        "http_tls.h",
    ],
    deps = [
        ":parameters",
        "//base:http_post",
        "//base:tls_files",
        "//dashboard",
        "//orchestrator/api",
        "@system//:ssl",
    ],
)

cc_library(
    name = "program",
    srcs = [
        "grpc_for_daemons.cc",
        "grpc_for_users.cc",
        "grpc_server.cc",
        "grpc_services.h",
        "options.cc",
        "options.h",
        "orchestrator_main.cc",
        "otlp_forwarder.cc",
        "otlp_forwarder.h",
        "trouble_log.h",
    ],
    hdrs = ["orchestrator_main.h"],
    visibility = ["//packaging:__pkg__"],
    deps = [
        ":http",
        "//base:grpc_util",
        "//exporter/otlp",
        "//orchestrator/sql:open",
        "//proto:health",
        "@system//:grpc_reflection",
        "@system//:jemalloc",
    ],
)

cc_binary(
    name = "stepscope-orchestrator",
    srcs = ["main.cc"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [":program"],
)

unit_test(
    name = "parameters_test",
    deps = [
        ":parameters",
        "//proto:query",
    ],
)

fuzzer(
    name = "ingest_fuzz",
    deps = [
        ":parameters",
        "//orchestrator/sql:open",
        "//orchestrator/store",
        "//tests/support:disturbed_run",
    ],
)
