load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "store",
    srcs = [
        "sqlite.cc",
        "sqlite.h",
        "sqlite_store.cc",
    ],
    hdrs = ["store.h"],
    deps = [
        "//proto:batch",
        "@system//:sqlite",
        "@system//:zstd",
    ],
)

cc_binary(
    name = "stepscope-orchestrator",
    srcs = [
        "http_api.cc",
        "http_api.h",
        "ingest_server.cc",
        "ingest_server.h",
        "main.cc",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":store",
        "//base:systemd",
        "//dashboard:front_page",
        "//proto:ingest",
        "@system//:httplib",
    ],
)

unit_test(
    name = "store_test",
    deps = [
        ":store",
        "//tests/support:protos",
        "@system//:sqlite",
    ],
)
