load("//bazel:unit_test.bzl", "live_test")

live_test(
    name = "live_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    data = [
        "//:binaries",
        "//tests/workloads",
        "//tools/dev:python_tables",
    ],
    deps = [
        "//base",
        "//collector/process:procfs",
        "//collector/python:objects",
        "//collector/python:tables",
        "//exporter:recording",
        "//proto:report",
    ],
)
