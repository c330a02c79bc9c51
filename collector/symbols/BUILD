load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "symbols",
    srcs = [
        "device_waits.cc",
        "kernel_symbols.cc",
        "kernel_work.cc",
        "mpi_waits.cc",
        "raw_events.cc",
        "symbolizer.cc",
    ],
    hdrs = [
        "device_waits.h",
        "kernel_symbols.h",
        "kernel_work.h",
        "mpi_waits.h",
        "raw_events.h",
        "symbolizer.h",
    ],
    visibility = [
        "//collector:observers",
        "//tools/symbols:__pkg__",
    ],
    deps = [
        "//base:code_origin",
        "//collector/arch:instructions",
        "//collector/elf",
        "//model",
    ],
)

unit_test(
    name = "kernel_symbols_test",
    deps = [":symbols"],
)

unit_test(
    name = "symbolizer_test",
    deps = [":symbols"],
)

unit_test(
    name = "stack_labels_test",
    deps = [":symbols"],
)
