load("//bazel:cc.bzl", "cc_binary")

exports_files(["stepscoped.conf"])

cc_binary(
    name = "launcher",
    srcs = ["launcher.cc"],
    static = True,
    deps = ["//base:hidden_variables"],
)
