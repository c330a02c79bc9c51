package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = ["@system//:gtest"],
)

cc_library(
    name = "protos",
    hdrs = ["protos.h"],
    deps = [
        "//proto:events",
        "@system//:gtest",
    ],
)

cc_library(
    name = "stacks",
    hdrs = ["stacks.h"],
    deps = ["//model"],
)
