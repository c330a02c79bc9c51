load("//bazel:codegen.bzl", "cc_embedded_text")

genrule(
    name = "bundle",
    srcs = glob(["src/**"]) + [
        "bundle.sh",
        "tsconfig.json",
        "@npm//:esbuild",
        "@npm//:libraries",
    ],
    outs = [
        "app.css",
        "app.js",
        "export.js",
        "licenses.txt",
    ],
    cmd = "bash $(location bundle.sh) $(location @npm//:esbuild) $(RULEDIR)",
)

[cc_embedded_text(
    name = name,
    src = src,
    symbol = symbol,
) for name, src, symbol in [
    ("page", "index.html", "kPage"),
    ("script", "app.js", "kScript"),
    ("export_script", "export.js", "kExportScript"),
    ("style", "app.css", "kStyle"),
    ("licenses", "licenses.txt", "kLicenses"),
]]

cc_library(
    name = "dashboard",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    visibility = [
        "//orchestrator:__pkg__",
        "//tools/cli:__pkg__",
    ],
    deps = [
        ":export_script",
        ":licenses",
        ":page",
        ":script",
        ":style",
    ],
)
