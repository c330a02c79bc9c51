load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "procfs",
    srcs = [
        "cgroup_view.cc",
        "launcher.cc",
        "procfs.cc",
    ],
    hdrs = [
        "cgroup_view.h",
        "launcher.h",
        "procfs.h",
    ],
    visibility = [
        "//collector:observers",
        "//daemon:__subpackages__",
        "//tests/live:__pkg__",
        "//tools/cli:__pkg__",
    ],
    deps = ["//base"],
)

cc_library(
    name = "process",
    srcs = [
        "address_space.cc",
        "cgroups.cc",
        "jit_dump.cc",
        "module_cache.cc",
        "perf_map.cc",
        "remote_memory.cc",
        "stdio_buffer.cc",
    ],
    hdrs = [
        "address_space.h",
        "cgroups.h",
        "jit_dump.h",
        "module_cache.h",
        "perf_map.h",
        "remote_memory.h",
        "stdio_buffer.h",
        "target_process.h",
        "tree_observer.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        ":procfs",
        "//collector/elf",
        "//model",
    ],
)

unit_test(
    name = "process_test",
    deps = [":process"],
)
