load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "fuzzer", "unit_test")

package(default_visibility = ["//collector:observers"])

cc_library(
    name = "tables",
    srcs = [
        "layout.cc",
        "opcodes.cc",
    ],
    hdrs = [
        "layout.h",
        "opcodes.h",
    ],
    visibility = [
        "//collector:observers",
        "//tests/live:__pkg__",
    ],
    deps = ["//collector/bpf:records"],
)

# Needs no privileges, and no process but for the memory that it is given.
cc_library(
    name = "objects",
    srcs = [
        "bytecode.cc",
        "code_cache.cc",
        "code_search.cc",
        "interleave.cc",
        "interpreter.cc",
        "line_table.cc",
        "objects.cc",
        "outside_walk.cc",
        "python_stack.cc",
    ],
    hdrs = [
        "bytecode.h",
        "code_cache.h",
        "code_search.h",
        "interleave.h",
        "interpreter.h",
        "line_table.h",
        "objects.h",
        "outside_walk.h",
        "python_stack.h",
    ],
    visibility = [
        "//collector:observers",
        "//tests/live:__pkg__",
    ],
    deps = [
        ":tables",
        "//collector/arch:instructions",
        "//collector/process",
        "//model",
    ],
)

cc_library(
    name = "python",
    srcs = [
        "python_processes.cc",
        "stack_reader.cc",
    ],
    hdrs = [
        "python_processes.h",
        "stack_reader.h",
    ],
    deps = [
        ":objects",
        "//collector/feed",
        "//collector/symbols",
    ],
)

unit_test(
    name = "python_test",
    deps = [":objects"],
)

fuzzer(
    name = "objects_fuzz",
    deps = [":objects"],
)
