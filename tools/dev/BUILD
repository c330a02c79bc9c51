filegroup(
    name = "python_tables",
    srcs = [
        "python_layout.c",
        "python_tables.py",
    ],
    visibility = ["//tests/live:__pkg__"],
)

exports_files(["postgres.sh"])
