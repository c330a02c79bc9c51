"""Compiles system headers once, with the flags of the files that will use them."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")

def _precompiled_header_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
            use_pic = True,
        ),
    )
    output = ctx.actions.declare_file(ctx.label.name + ".pch")

    # clang records each input by its absolute path. A file of ours would tie the result to one
    # checkout, so the headers come as options and a system header stands in for the main file.
    ctx.actions.run(
        executable = toolchain.compiler_executable,
        arguments = flags + ["-include" + header for header in ctx.attr.headers] +
                    ["-w", "-fpch-instantiate-templates", "-xc++-header", "/usr/include/stdint.h", "-o", output.path],
        inputs = [ctx.file._versions],
        outputs = [output],
        env = {"PWD": "/proc/self/cwd"},
        mnemonic = "CppPrecompile",
        progress_message = "Precompiling " + output.short_path,
    )
    return [
        DefaultInfo(files = depset([output])),
        CcInfo(compilation_context = cc_common.create_compilation_context(headers = depset([output]))),
    ]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(doc = "Flags that its users add to those of .bazelrc."),
        "headers": attr.string_list(doc = "System headers, as an #include names them."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_versions": attr.label(default = "@system//:versions", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
