load("//bazel:cc.bzl", "cc_library")

# Every thread's and task's stack at one moment. It needs neither BPF nor a recording.
cc_library(
    name = "dump",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:__pkg__"],
    deps = ["//collector"],
)
