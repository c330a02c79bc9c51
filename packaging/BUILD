load("//bazel:cc.bzl", "cc_binary")

exports_files([
    "kubernetes/daemonset.yaml",
    "stepscoped.conf",
])

cc_binary(
    name = "programs",
    srcs = ["programs.cc"],
    linkopts = ["-Wl,--icf=safe"],
    deps = [
        "//daemon:program",
        "//orchestrator:program",
        "//tools/cli:program",
    ],
)

# Our precompiled header would bring in iostream, and double its size.
cc_binary(
    name = "launcher",
    srcs = ["launcher.cc"],
    precompiled = False,
    static = True,
    deps = ["//base:hidden_variables"],
)
