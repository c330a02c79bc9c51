load("//bazel:cc.bzl", "cc_library")
load("//bazel:codegen.bzl", "bpf_skeleton")
load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = ["//collector:observers"])

bpf_skeleton(
    name = "programs",
    src = "programs.bpf.c",
    hdrs = [
        "kernel_types.h",
        "libraries.bpf.h",
        "marks.bpf.h",
        "memory.bpf.h",
        "output.bpf.h",
        "python.bpf.h",
        "python_records.h",
        "python_walk.h",
        "records.h",
        "targets.bpf.h",
        "tasks.bpf.h",
        "threads.bpf.h",
        "waits.bpf.h",
        "//collector/arch:kernel_x86_64.h",
    ],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "records",
    hdrs = [
        "python_records.h",
        "records.h",
        "//collector/arch:kernel_x86_64.h",
    ],
    textual_hdrs = ["python_walk.h"],
)

cc_library(
    name = "bpf",
    srcs = [
        "bpf_subscription.cc",
        "kernel_probes.cc",
        "ring_reader.cc",
        "type_subset.cc",
        "type_subset.h",
        "uprobes.cc",
        "watchpoints.cc",
    ],
    hdrs = [
        "bpf_subscription.h",
        "kernel_probes.h",
        "ring_reader.h",
        "uprobes.h",
        "watchpoints.h",
    ],
    deps = [
        ":programs",
        ":records",
        "//base",
        "//collector/arch:block_copy",
        "//collector/feed",
        "//collector/process",
    ],
)

unit_test(
    name = "ring_reader_test",
    deps = [":bpf"],
)
