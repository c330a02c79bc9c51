cc_library(
    name = "sql",
    srcs = [
        "database.cc",
        "postgres.cc",
        "sqlite.cc",
    ],
    hdrs = ["database.h"],
    visibility = [
        "//orchestrator:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base",
        "@system//:postgres",
        "@system//:sqlite",
    ],
)
