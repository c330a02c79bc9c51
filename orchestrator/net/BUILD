load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "net",
    srcs = [
        "acceptor.cc",
        "local_user.cc",
    ],
    hdrs = [
        "acceptor.h",
        "local_user.h",
    ],
    visibility = ["//orchestrator:__pkg__"],
    deps = ["//base"],
)

unit_test(
    name = "local_user_test",
    deps = [":net"],
)
