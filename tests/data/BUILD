package(default_visibility = ["//visibility:public"])

filegroup(
    name = "recordings",
    srcs = glob(["*.steps"]),
)

# Version 0.1.0 wrote these. They must never be made anew.
filegroup(
    name = "format-1",
    srcs = glob(["format-1/**"]),
)
