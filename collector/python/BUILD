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
        "bytecode_expressions.cc",
        "bytecode_loops.cc",
        "code_cache.cc",
        "code_search.cc",
        "code_study.cc",
        "coroutines.cc",
        "counter.cc",
        "counter_search.cc",
        "counter_start.cc",
        "interleave.cc",
        "interpreter.cc",
        "landmarks.cc",
        "line_table.cc",
        "objects.cc",
        "outside_walk.cc",
        "python_stack.cc",
        "repeat_filter.cc",
        "switch_functions.cc",
        "tasks.cc",
        "variables.cc",
    ],
    hdrs = [
        "bytecode.h",
        "code_cache.h",
        "code_search.h",
        "code_study.h",
        "coroutines.h",
        "counter.h",
        "counter_search.h",
        "counter_start.h",
        "expression.h",
        "interleave.h",
        "interpreter.h",
        "landmarks.h",
        "line_table.h",
        "objects.h",
        "outside_walk.h",
        "python_stack.h",
        "repeat_filter.h",
        "running_loop.h",
        "switch_functions.h",
        "tasks.h",
        "variables.h",
    ],
    visibility = [
        "//collector:observers",
        "//tests/live:__pkg__",
    ],
    deps = [
        ":tables",
        "//base:code_origin",
        "//collector/arch:instructions",
        "//collector/process",
        "//collector/runtime",
        "//model",
    ],
)

cc_library(
    name = "python",
    srcs = [
        "loop_counters.cc",
        "python_processes.cc",
        "python_runtime.cc",
        "splicer.cc",
        "stack_reader.cc",
    ],
    hdrs = [
        "loop_counters.h",
        "python_processes.h",
        "python_runtime.h",
        "splicer.h",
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
