workspace(name = "stepscope")

load("//bazel:npm.bzl", "npm_packages")
load("//bazel:offline.bzl", "offline_repositories")
load("//bazel:system_libs.bzl", "system_libs")

offline_repositories()

npm_packages(
    name = "npm",
    lock = "//:package-lock.json",
    manifest = "//:package.json",
)

# @system//:NAME for each entry. A value lists pkg-config modules; a word that
# starts with "-" is a linker flag, for libraries that ship no .pc file.
system_libs(
    name = "system",
    libs = {
        "absl": "absl_cleanup absl_flat_hash_map absl_flat_hash_set absl_hash absl_statusor absl_str_format absl_strings absl_time",
        "bpf": "libbpf",
        "capstone": "capstone",
        "crypto": "libcrypto",
        "curl": "libcurl",
        "debuginfod": "libdebuginfod",
        "dw": "libdw libelf",
        "grpc": "grpc++",
        "grpc_reflection": "-lgrpc++_reflection grpc++",
        "gtest": "gtest gmock",
        "iberty": "-liberty",
        "ini": "inih",
        "jemalloc": "jemalloc",
        "lzma": "liblzma",
        "ncurses": "-lncursesw -ltinfo",
        "pfm": "-lpfm",
        "postgres": "libpq",
        "protobuf": "protobuf",
        "re2": "re2",
        "sqlite": "sqlite3",
        "ssl": "libssl libcrypto",
        "systemd": "libsystemd",
        "unwind": "libunwind-generic",
        "zlib": "zlib",
        "zstd": "libzstd",
    },
)
