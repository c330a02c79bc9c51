load("//bazel:codegen.bzl", "cc_embedded_text")

cc_embedded_text(
    name = "front_page",
    src = "index.html",
    symbol = "kFrontPage",
    visibility = ["//orchestrator:__pkg__"],
)
