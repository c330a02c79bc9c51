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

# Capstone's table of architectures would bring in 4 MB of decoders that are never used.
CAPSTONE_FOR_X86 = " ".join(["-l:libcapstone.a"] + [
    "-Wl,--defsym=%s_%s=0" % (architecture, function)
    for architecture in "AArch64 ARM BPF EVM M680X M68K MOS65XX Mips PPC RISCV SH Sparc SystemZ TMS320C64x TRICORE WASM XCore".split(" ")
    for function in ("global_init", "option")
])

# @system//:NAME for each entry. A value lists pkg-config modules; a word that
# starts with "-" is a linker flag, for libraries that ship no .pc file.
system_libs(
    name = "system",
    libs = {
        "absl": "absl_cleanup absl_flat_hash_map absl_flat_hash_set absl_hash absl_statusor absl_str_format absl_strings absl_time",
        "bpf": "libbpf",
        "capstone": CAPSTONE_FOR_X86,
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
