# Jobs on real frameworks, which print their own steps.
filegroup(
    name = "jobs",
    srcs = glob([
        "*.py",
        "*.sh",
        "*.toml",
    ]),
    visibility = ["//tests:__subpackages__"],
)
