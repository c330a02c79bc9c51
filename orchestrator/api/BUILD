load("//bazel:unit_test.bzl", "unit_test")

package(default_visibility = [
    "//orchestrator:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "access",
    srcs = ["access.cc"],
    hdrs = ["access.h"],
    deps = [
        "//base",
        "@system//:crypto",
    ],
)

cc_library(
    name = "api",
    srcs = [
        "api.cc",
        "switchboard.cc",
    ],
    hdrs = [
        "api.h",
        "switchboard.h",
    ],
    deps = [
        ":access",
        "//base:worker_thread",
        "//orchestrator/store",
    ],
)

unit_test(
    name = "access_test",
    deps = [":access"],
)
