load("//bazel:unit_test.bzl", "live_test")

live_test(
    name = "live_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    data = [
        "//:binaries",
        "//docs:api.md",
        "//packaging:kubernetes/daemonset.yaml",
        "//sdk:python",
        "//tests/data:format-1",
        "//tests/jobs",
        "//tests/sdk:package_test.py",
        "//tests/soak",
        "//tests/workloads",
        "//tools/dev:postgres.sh",
        "//tools/dev:python_tables",
    ],
    deps = [
        "//base",
        "//collector/process:procfs",
        "//collector/python:objects",
        "//collector/python:tables",
        "//exporter:client",
        "//exporter:recording",
        "//orchestrator/sql:open",
        "//orchestrator/store",
        "//proto:dump",
        "//proto:hooks",
        "//proto:views",
        "//tests/support:protos",
        "//tests/support:substra_stand_in",
        "//tests/support:synthetic_run",
    ],
)
