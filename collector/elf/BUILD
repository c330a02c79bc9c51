load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

cc_library(
    name = "elf",
    srcs = [
        "debug_file.cc",
        "debug_info.cc",
        "demangle.cc",
        "dwarf_handle.cc",
        "eh_frame.cc",
        "elf_file.cc",
        "go_table.cc",
        "module.cc",
        "split_dwarf.cc",
        "symbol_lookup.cc",
        "symbol_table.cc",
    ],
    hdrs = [
        "debug_file.h",
        "debug_info.h",
        "demangle.h",
        "dwarf_handle.h",
        "eh_frame.h",
        "elf_file.h",
        "go_table.h",
        "module.h",
        "split_dwarf.h",
        "symbol_lookup.h",
        "symbol_table.h",
    ],
    visibility = ["//collector:observers"],
    deps = [
        "//base",
        "//collector/access",
        "//collector/arch:registers",
        "@system//:dw",
        "@system//:iberty",
        "@system//:lzma",
        "@system//:zlib",
    ],
)

unit_test(
    name = "demangle_test",
    deps = [":elf"],
)
