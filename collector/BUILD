load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "fuzzer", "unit_test")

# The collector's own parts, and those that it shows its observations to.
package_group(
    name = "observers",
    packages = [
        "//collector/...",
        "//steps/...",
    ],
)

cc_library(
    name = "counts",
    hdrs = ["counts.h"],
    visibility = ["//daemon:__subpackages__"],
    deps = ["//model"],
)

cc_library(
    name = "observer",
    hdrs = [
        "observer.h",
        "observer_context.h",
    ],
    visibility = [":observers"],
    deps = [
        "//collector/probes",
        "//collector/python",
        "//collector/runtime",
    ],
)

cc_library(
    name = "poll_interval",
    hdrs = ["poll_interval.h"],
    deps = [
        "//base",
        "//collector/bpf:records",
    ],
)

unit_test(
    name = "poll_interval_test",
    deps = [":poll_interval"],
)

cc_library(
    name = "known_waits",
    srcs = ["known_waits.cc"],
    hdrs = ["known_waits.h"],
    deps = [
        "//collector/symbols",
        "//collector/unwind",
    ],
)

unit_test(
    name = "known_waits_test",
    deps = [":known_waits"],
)

cc_library(
    name = "begun_wait",
    srcs = ["begun_wait.cc"],
    hdrs = ["begun_wait.h"],
    deps = [
        "//base",
        "//collector/bpf:records",
    ],
)

unit_test(
    name = "begun_wait_test",
    deps = [":begun_wait"],
)

cc_library(
    name = "collector",
    srcs = [
        "collector.cc",
        "sample_builder.cc",
        "sample_builder.h",
        "stack_composer.cc",
        "target_tree.cc",
        "target_tree.h",
        "wait_sweeper.cc",
        "wait_sweeper.h",
    ],
    hdrs = [
        "collector.h",
        "stack_composer.h",
    ],
    visibility = [
        "//collector/dump:__pkg__",
        "//daemon:__subpackages__",
    ],
    deps = [
        ":begun_wait",
        ":counts",
        ":known_waits",
        ":observer",
        ":poll_interval",
        "//collector/access",
        "//collector/bpf",
        "//collector/gpu",
        "//collector/memory",
        "//collector/perf",
        "//collector/process",
        "//collector/python",
        "//collector/reasons",
        "//collector/symbols",
        "//collector/threads",
        "//collector/unwind",
        "//model",
    ],
)

fuzzer(
    name = "records_fuzz",
    deps = [
        "//steps/named",
        "//collector/perf",
        "//collector/symbols",
        "//collector/threads",
    ],
)
