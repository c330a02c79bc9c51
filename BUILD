exports_files(["LICENSE"])

filegroup(
    name = "binaries",
    srcs = [
        "//daemon:stepscoped",
        "//orchestrator:stepscope-orchestrator",
        "//tools/cli:stepscope",
    ],
    visibility = ["//tests:__subpackages__"],
)
