cc_library(
    name = "collector",
    srcs = [
        "collector.cc",
        "sample_builder.cc",
        "sample_builder.h",
        "target_tree.cc",
        "target_tree.h",
        "wait_sweeper.cc",
        "wait_sweeper.h",
    ],
    hdrs = ["collector.h"],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//collector/bpf",
        "//collector/perf",
        "//collector/process",
        "//collector/steps",
        "//collector/steps:spec",
        "//collector/symbols",
        "//collector/unwind",
        "//model",
    ],
)
