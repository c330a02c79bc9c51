load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Only one implementation, for both databases. tests/live runs it on each.
cc_library(
    name = "store",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//orchestrator:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//analysis",
        "//base:systemd",
        "//exporter/formats",
        "//orchestrator/sql",
        "//profile",
        "//proto:batch",
        "//proto:fleet",
        "//proto:ingest",
        "//proto:views",
        "@system//:zlib",
    ],
)

unit_test(
    name = "builders_test",
    deps = [
        ":store",
        "//tests/support:protos",
    ],
)
