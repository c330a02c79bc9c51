"""Local stand-ins for the repositories that Bazel would download for its own use.

Bazel's built-in BUILD files load rules_cc and others even in a pure C++ build.
Those only forward to built-in rules, so a few lines replace them.
"""

def _stand_in_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_stand_in = repository_rule(
    implementation = _stand_in_impl,
    attrs = {"files": attr.string_dict()},
)

def _forward(package, rules):
    return {
        package + "/BUILD": "",
        package + "/defs.bzl": "".join(["def %s(**kw):\n    native.%s(**kw)\n" % (r, r) for r in rules]),
    }

def offline_repositories(name = None):
    """Declares the stand-ins. Call it first in WORKSPACE.

    Args:
      name: unused.
    """
    repositories = {
        # Without the real tools, `bazel coverage` writes no report.
        "remote_coverage_tools": {"BUILD": "".join([
            "filegroup(name = '%s', srcs = ['none.sh'], visibility = ['//visibility:public'])\n" % target
            for target in ["coverage_report_generator", "lcov_merger"]
        ]), "none.sh": "#!/bin/sh\n"},
        "rules_cc": _forward("cc", ["cc_binary", "cc_library", "cc_toolchain", "cc_toolchain_suite"]),
        "rules_java": _forward("java", ["java_import", "java_runtime", "java_toolchain"]),
    }
    for repository, files in repositories.items():
        _stand_in(name = repository, files = files)
