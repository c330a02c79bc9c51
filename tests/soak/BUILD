filegroup(
    name = "soak",
    srcs = glob(["*.py"]),
    visibility = ["//tests:__subpackages__"],
)
