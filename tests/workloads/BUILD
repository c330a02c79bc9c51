load(":workload.bzl", "workload")

# Programs that print their own true timings. None has frame pointers.
package(default_visibility = ["//tests:__subpackages__"])

exports_files(["compare.py"])

[workload(
    name = name,
    source = name + ".cc",
) for name in [
    "hard",
    "load",
    "loops",
    "native_steps",
]]

[workload(
    name = "lib%s.so" % name,
    flags = "-shared -fno-gnu-unique -DPLUGIN_STEP=%s_step" % name,
    source = "plugin.cc",
) for name in [
    "linked",
    "first",
    "other",
]]

workload(
    name = "shapes",
    flags = "-L$(@D) -llinked -Wl,-rpath,'$$ORIGIN'",
    inputs = [":liblinked.so"],
    source = "shapes.cc",
)

workload(
    name = "named",
    flags = "-Isdk/c",
    inputs = ["//sdk:c/stepscope.h"],
    source = "named.cc",
)

workload(
    name = "libdenormals.so",
    flags = "-shared",
    source = "denormals.cc",
)

workload(
    name = "native_steps_static",
    flags = "-static",
    source = "native_steps.cc",
)

genrule(
    name = "strict_c",
    srcs = [
        "named_c.c",
        "//sdk:c/stepscope.h",
    ],
    outs = ["named_c"],
    cmd = "gcc -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror -Isdk/c $(location named_c.c) -o $@",
)

filegroup(
    name = "workloads",
    srcs = [
        "barrier_rank.py",
        "chain.c",
        "chain.go",
        "chain.rs",
        "compare.py",
        "copies.py",
        "counters.py",
        "embedding_host.c",
        "fastapi_app.py",
        "fibers.c",
        "folded.c",
        "gpu_jobs.py",
        "gpu_stand_in/device.h",
        "gpu_stand_in/driver.c",
        "gpu_stand_in/nvml.c",
        "gpu_stand_in/runtime.c",
        "greenlets.py",
        "lightning_ranks.py",
        "loops.py",
        "memory_jobs.py",
        "mpi_ranks.py",
        "named.py",
        "native_server.c",
        "odd_pipelines.py",
        "pipelines.py",
        "probed.c",
        "python_load.py",
        "profiled_block.py",
        "python_shapes.py",
        "python_steps.py",
        "questions.py",
        "rank_launcher.py",
        "servers.py",
        "short_calls.py",
        "short_steps.py",
        "small_leak.cc",
        "standing.py",
        "symbol_server.py",
        "tasks.py",
        "torch_ranks.py",
        "torch_train.py",
        "webhook_server.py",
        ":hard",
        ":libfirst.so",
        ":liblinked.so",
        ":libdenormals.so",
        ":libother.so",
        ":load",
        ":loops",
        ":named",
        ":named_c",
        ":native_steps",
        ":native_steps_static",
        ":shapes",
    ],
)
