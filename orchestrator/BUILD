load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "parameters",
    srcs = ["parameters.cc"],
    hdrs = ["parameters.h"],
    deps = [
        "//base",
        "@system//:protobuf",
    ],
)

cc_binary(
    name = "stepscope-orchestrator",
    srcs = [
        "grpc_for_daemons.cc",
        "grpc_for_users.cc",
        "grpc_server.cc",
        "grpc_services.h",
        "http_routes.cc",
        "http_routes.h",
        "http_server.cc",
        "main.cc",
        "options.cc",
        "options.h",
        "server.h",
    ],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":parameters",
        "//base:grpc_util",
        "//base:tls_files",
        "//dashboard:front_page",
        "//orchestrator/api",
        "//proto:health",
        "@system//:grpc_reflection",
        "@system//:httplib",
        "@system//:jemalloc",
        "@system//:ssl",
    ],
)

unit_test(
    name = "parameters_test",
    deps = [
        ":parameters",
        "//proto:query",
    ],
)
