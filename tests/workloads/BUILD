package(default_visibility = ["//tests:__subpackages__"])

exports_files(["compare.py"])

[cc_binary(
    name = name,
    srcs = [name + ".cc"],
    copts = [
        "-g2",
        "-std=gnu++17",
        "-fomit-frame-pointer",
    ],
    linkopts = ["-pthread"],
) for name in [
    "load",
    "native_steps",
]]
