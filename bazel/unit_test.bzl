"""The project's conventions for a test."""

load(":cc.bzl", "cc_binary", "cc_test")

def unit_test(name, deps, srcs = None, **kwargs):
    """A GoogleTest binary that needs no privileges.

    Args:
      name: name of the test; its source is NAME.cc unless srcs is given.
      deps: the libraries under test.
      srcs: sources.
      **kwargs: passed to the cc_test.
    """
    cc_test(
        name = name,
        size = kwargs.pop("size", "small"),
        srcs = srcs or [name + ".cc"],
        deps = deps + ["//tests/support:main"],
        **kwargs
    )

def live_test(name, deps, **kwargs):
    """A test on real processes and perf events.

    Args:
      name: name of the test.
      deps: the libraries under test.
      **kwargs: passed to the cc_test.
    """

    # The sandbox's user namespace drops CAP_PERFMON and CAP_BPF, even for root. Results depend on
    # the kernel and on privileges, which Bazel does not track, so they are never cached.
    unit_test(name, deps, size = "large", tags = ["exclusive", "external", "no-sandbox"], **kwargs)

def fuzzer(name, deps):
    """A libFuzzer binary from NAME.cc, which only tools/dev/sanitize.sh builds.

    Args:
      name: name of the binary.
      deps: the libraries under test.
    """
    cc_binary(
        name = name,
        testonly = True,
        srcs = [name + ".cc"],
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = deps + ["//tests/support:fuzzing"],
    )
