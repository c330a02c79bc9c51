load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "symbols",
    srcs = [
        "kernel_symbols.cc",
        "raw_events.cc",
        "symbolizer.cc",
        "waiting_code.cc",
    ],
    hdrs = [
        "kernel_symbols.h",
        "raw_events.h",
        "symbolizer.h",
        "waiting_code.h",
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
    name = "waiting_code_test",
    deps = [":symbols"],
)
