# What discovery saw of each job in tests/jobs, and the job's own steps. docs/development.md says how
# to record them.
filegroup(
    name = "traces",
    srcs = glob([
        "*.trace",
        "*.truth",
    ]),
    visibility = ["//steps/discovery:__pkg__"],
)
