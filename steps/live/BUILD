load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//steps:__subpackages__"])

# Runs discovery on real processes.
cc_library(
    name = "live",
    srcs = [
        "live_loops.cc",
        "loop_exits.cc",
        "loop_probes.cc",
        "machine_code_shape.cc",
        "native_functions.cc",
        "path_builder.cc",
        "site.cc",
    ],
    hdrs = [
        "live_loops.h",
        "loop_exits.h",
        "loop_probes.h",
        "machine_code_shape.h",
        "native_functions.h",
        "path_builder.h",
        "site.h",
    ],
    deps = [
        "//base:code_origin",
        "//base:redaction",
        "//steps/discovery",
        "//steps/discovery:trace_writer",
        "//steps/native",
        "//steps/python",
    ],
)
