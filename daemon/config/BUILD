load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "fuzzer", "unit_test")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//tools/cli:__pkg__",
])

cc_library(
    name = "attach_options",
    srcs = ["attach_options.cc"],
    hdrs = ["attach_options.h"],
    deps = [
        "//base",
        "//steps:spec",
        "//proto:control",
    ],
)

cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "ini_file.cc",
        "keys.cc",
        "keys.h",
        "rule.cc",
    ],
    hdrs = [
        "config.h",
        "hook.h",
        "ini_file.h",
        "rule.h",
    ],
    deps = [
        ":attach_options",
        "//base:redaction",
        "//collector/perf",
        "//exporter:client_options",
        "//exporter/substra:options",
        "@system//:ini",
    ],
)

unit_test(
    name = "config_test",
    data = ["//packaging:stepscoped.conf"],
    deps = [":config"],
)

fuzzer(
    name = "config_fuzz",
    deps = [":config"],
)
