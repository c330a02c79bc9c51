cc_binary(
    name = "fleet_load",
    testonly = True,
    srcs = ["fleet_load.cc"],
    deps = [
        "//exporter:client",
        "//proto:batch",
        "//proto:fleet",
        "//proto:ingest",
        "//tests/support:synthetic_run",
    ],
)
