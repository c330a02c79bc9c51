"""C++ rules that compile a target's files as one, on top of precompiled system headers.

Most of a file's time would go into its headers. File-local names must differ within a target.
"""

# Optimising test bodies doubles their build time and tests nothing more.
TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

# libunwind also exports the _Unwind_* ABI. Unless libgcc_s is loaded first, it takes over C++
# exceptions and pthread_exit skips destructors.
_LIBGCC_FIRST = ["-Wl,--push-state,--no-as-needed,-lgcc_s,--pop-state"]

# Debian's static libunwind is not position-independent, so this overrides the toolchain's -pie, of
# which clang would warn. The last three are libdw's own needs.
_STATIC = ["-static", "-no-pie", "-Qunused-arguments", "-lgcc_eh", "-lz", "-lzstd", "-lbz2"]

def _unless_separate(usual, separate = []):
    return select({"//bazel:separate_files": separate, "//conditions:default": usual})

def _joined(name, srcs):
    parts = [source for source in srcs if source.endswith(".cc")]
    if len(parts) < 2:
        return srcs
    whole = "joined_%s.cc" % name

    # Copied, since included files would be inputs of every target that depends on this one.
    native.genrule(
        name = "join_" + name,
        srcs = parts,
        outs = [whole],
        cmd = """awk 'FNR == 1 { print "#line 1 \\"" FILENAME "\\"" } 1' $(SRCS) >$@""",
        tags = ["manual"],
    )
    return [source for source in srcs if source not in parts] + _unless_separate([whole], parts)

def _declare(rule, header, name, srcs = [], copts = [], deps = [], **kwargs):
    rule(
        name = name,
        srcs = _joined(name, srcs),
        copts = copts + _unless_separate(["-include-pch", "$(BINDIR)/bazel/%s.pch" % header]),
        deps = deps + _unless_separate(["//bazel:" + header]),
        **kwargs
    )

def cc_library(name, **kwargs):
    _declare(native.cc_library, "common", name, **kwargs)

def cc_binary(name, static = False, precompiled = True, linkopts = [], **kwargs):
    linkopts = (_STATIC if static else _LIBGCC_FIRST) + linkopts
    if precompiled:
        _declare(native.cc_binary, "common", name, linkopts = linkopts, **kwargs)
    else:
        native.cc_binary(name = name, linkopts = linkopts, **kwargs)

def cc_test(name, copts = [], **kwargs):
    _declare(native.cc_test, "testing", name, copts = TEST_COPTS + copts, linkopts = _LIBGCC_FIRST, **kwargs)
