cc_binary(
    name = "fleet_fill",
    testonly = True,
    srcs = ["fleet_fill.cc"],
    deps = [
        "//exporter:client",
        "//proto:batch",
        "//proto:ingest",
        "//tests/support:synthetic_run",
    ],
)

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

cc_binary(
    name = "long_recording",
    testonly = True,
    srcs = ["long_recording.cc"],
    deps = [
        "//exporter:recording",
        "//tests/support:synthetic_run",
    ],
)
