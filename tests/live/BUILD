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
    ],
    deps = [
        "//base",
        "//exporter:recording",
        "//proto:report",
    ],
)
